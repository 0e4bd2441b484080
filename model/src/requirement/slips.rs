//! Conditions of a spec that every GPU meets, because they were probably written in the wrong unit.

use std::cmp::Ordering;

use super::Spec;
use super::rule::{Field, Rule, Test};

/// No GPU has less memory than this, and none has as many GiB.
const LEAST_VRAM_MIB: u64 = 1024;
/// NVIDIA's drivers are numbered in the hundreds, and CUDA's versions far below.
const LEAST_DRIVER: u64 = 100;

impl Spec {
    /// Returns a sentence for each such condition, which says how to write what was probably meant.
    pub fn likely_slips(&self) -> Vec<String> {
        self.rules.iter().filter_map(likely_slip).collect()
    }
}

fn likely_slip(Rule { text, test }: &Rule) -> Option<String> {
    let Test::Every(field, operator, wanted) = test else { return None };
    let number = *wanted.release().first().filter(|&&number| number > 0)?;
    let outcome = if operator.contains(&Ordering::Greater) { "every GPU meets" } else { "no GPU meets" };
    match field {
        // A card of 80 GB reports less than 80 GiB, and more than 80,000 MiB.
        Field::Vram => (number < LEAST_VRAM_MIB).then(|| {
            format!("{text} is in MiB, so {outcome} it. Write {number}000 for a card of about {number} GB.")
        }),
        Field::Driver => (number < LEAST_DRIVER).then(|| {
            format!("{text} is held against the driver's own version, such as 550.54, so {outcome} it. Did you mean CUDA's version?")
        }),
        Field::Vendor | Field::Model | Field::Architecture | Field::Framework | Field::Vbios | Field::Nvlinks => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_in_gigabytes_and_a_cuda_version_for_the_driver_are_noticed_in_both_forms() {
        let slips = |spec: &str| spec.parse::<Spec>().unwrap().likely_slips().join(" ");
        assert_eq!(
            slips("count=8,vram>=80"),
            "vram>=80 is in MiB, so every GPU meets it. Write 80000 for a card of about 80 GB."
        );
        assert!(slips(r#"{"vram": ">=40"}"#).contains("40000") && slips("vram=80").contains("no GPU meets"));
        assert!(slips("driver>=12.4").contains("CUDA"));
        assert_eq!(slips("vram>=80000,vram>=80GB,vram>0,driver>=550,cuda>=12.4"), "");
    }
}
