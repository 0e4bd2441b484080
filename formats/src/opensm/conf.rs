//! `opensm.conf`. The site's bytes are never re-encoded, and the last line of a key wins.

use super::options::Options;

const BEGIN: &str = "\n# Begin of the options of a running fleetramp sweep\n";
const END: &str = "# End of the options of a running fleetramp sweep\n";

/// This is why the options of upstream OpenSM are refused for NVIDIA's.
pub const NEEDS_A_POLICY_TEMPLATE: &str =
    "this is NVIDIA's OpenSM, which lacks these options; vary its policy file with --policy-template";

/// Returns the key's value in a file, as OpenSM reads it.
pub fn value(file: &[u8], key: &str) -> Option<String> {
    let text = String::from_utf8_lossy(file);
    let lines = text.lines().filter_map(|line| line.split('#').next()?.trim().split_once([' ', '\t']));
    let (_, value) = lines.rev().find(|(own, _)| *own == key)?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

/// Returns the site's file with the lines added. They start on a line of their own, however the file ends.
pub fn followed_by(site: &[u8], lines: &str) -> Vec<u8> {
    [site, BEGIN.as_bytes(), lines.as_bytes(), END.as_bytes()].concat()
}

/// Adds the lines to a file that the site may adopt, so that no sweep will take them out again.
pub fn for_keeping(site: &[u8], lines: &str) -> Vec<u8> {
    [site, b"\n# Congestion control\n", lines.as_bytes()].concat()
}

/// Returns the file with the congestion options of `original` in place of its own, if they differ.
pub fn with_options_of(file: &[u8], original: &[u8]) -> Option<Vec<u8>> {
    let [(own, rest), (wanted, _)] = [file, original].map(|text| {
        let is_an_option = |line: &&[u8]| {
            ["cc_", "congestion_control", "mlnx_congestion_control"]
                .iter()
                .any(|start| line.trim_ascii().starts_with(start.as_bytes()))
        };
        text.split(|&byte| byte == b'\n').partition::<Vec<_>, _>(is_an_option)
    });
    (own != wanted).then(|| [rest, wanted, vec![&b""[..]]].concat().join(&b'\n'))
}

/// Returns the file without what [`followed_by`] added.
pub fn without_ours(file: &[u8]) -> Vec<u8> {
    let place = |mark: &str| file.windows(mark.len()).position(|window| window == mark.as_bytes());
    match place(BEGIN).zip(place(END)).filter(|(begin, end)| begin < end) {
        Some((begin, end)) if end + END.len() == file.len() => file[..begin].to_vec(),
        Some((begin, end)) => [&file[..=begin], &file[end + END.len()..]].concat(),
        None => file.to_vec(),
    }
}

/// Returns an arm's lines. The two options that a reload does not read keep the site's values.
pub fn arm_lines(site: &[u8], options: &Options) -> String {
    let kept = [("cc_key", "0x0000000000000000"), ("cc_max_outstanding_mads", "500")];
    let kept = kept.map(|(key, usual)| format!("{key} {}\n", value(site, key).as_deref().unwrap_or(usual)));
    options.text() + &kept.concat()
}

/// Returns the lines that have NVIDIA's OpenSM apply a policy file.
pub fn policy_lines(policy_path: &str) -> String {
    format!("mlnx_congestion_control 2\ncongestion_control_policy_file {policy_path}\n")
}

/// Returns the options as the site's file alone would leave them, over `unset`. A reload forgets nothing, so
/// this is what takes an arm's values out of a running OpenSM.
pub fn site_lines(site: &[u8], unset: &str) -> String {
    let text = String::from_utf8_lossy(site);
    let is_of_these = |line: &&str| {
        let key = line.split_whitespace().next();
        key.is_some() && unset.lines().any(|own| own.split(' ').next() == key)
    };
    text.lines().filter(is_of_these).fold(unset.to_owned(), |lines, line| format!("{lines}{line}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_bytes_come_back_whole_and_so_does_a_later_edit() {
        let site = b"# caf\xe9\r\ncc_key 0x5 # ours\r\nqos TRUE";
        let file = followed_by(site, "cc_key 0x7\n");
        assert_eq!((value(site, "cc_key"), value(&file, "qos")), (Some("0x5".into()), Some("TRUE".into())));
        assert_eq!(without_ours(&file), site);
        assert_eq!(without_ours(&[&file[..], b"lmc 1\n"].concat()), [&site[..], b"\nlmc 1\n"].concat());
        assert_eq!(without_ours(&for_keeping(site, "cc_key 1\n")), for_keeping(site, "cc_key 1\n"));
        assert_eq!(with_options_of(b"lmc 1\ncc_key 7", b"cc_key 5\nqos TRUE").unwrap(), b"lmc 1\ncc_key 5\n");
        assert_eq!(site_lines(site, "cc_key 0\n"), "cc_key 0\ncc_key 0x5 # ours\n");
    }
}
