//! GPUs on the PCI bus, so that a GPU node never passes on the strength of its CPUs.

use super::tree::Tree;

const NVIDIA: &str = "0x10de";
const AMD: &str = "0x1002";

/// Their bus ids. A BMC's or a laptop's built-in display adapter is not one.
pub fn on_the_bus(tree: &Tree) -> Vec<String> {
    let is_gpu = |id: &String| {
        let read = |file| tree.read(&format!("sys/bus/pci/devices/{id}/{file}")).unwrap_or_default();
        // PCI classes: 0300 VGA, 0302 3D, 0380 other display, 1200 processing accelerator.
        matches!(
            (read("vendor").as_str(), read("class").get(..6)),
            (NVIDIA, Some("0x0300" | "0x0302")) | (AMD, Some("0x0380" | "0x1200"))
        )
    };
    tree.list("sys/bus/pci/devices").into_iter().filter(is_gpu).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvswitches_and_bmc_displays_are_not_gpus() {
        let devices =
            [("gpu", NVIDIA, "0x030200"), ("nvswitch", NVIDIA, "0x068000"), ("bmc", "0x1a03", "0x030000")];
        let files = devices.map(|(id, vendor, class)| {
            [("vendor", vendor), ("class", class)]
                .map(|(file, text)| (format!("sys/bus/pci/devices/{id}/{file}"), text))
        });
        let (_root, tree) = Tree::of(files.as_flattened());
        assert_eq!(on_the_bus(&tree), ["gpu"]);
    }
}
