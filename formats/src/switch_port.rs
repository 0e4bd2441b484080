//! What `perfquery` and `smpquery portinfo` show of one port of a switch.

/// These are the fields that tell of a bad cable, with the names that Linux gives an adapter's.
const FIELDS: [(&str, &str); 7] = [
    ("SymbolErrorCounter", "symbol_error"),
    ("LinkErrorRecoveryCounter", "link_error_recovery"),
    ("LinkDownedCounter", "link_downed"),
    ("PortRcvErrors", "port_rcv_errors"),
    ("PortXmitDiscards", "port_xmit_discards"),
    ("LocalLinkIntegrityErrors", "local_link_integrity_errors"),
    ("LinkWidthActive", "link_width"),
];

/// Returns each error counter in the output, and the link's width as a number of lanes.
pub fn read(output: &str) -> Vec<(&'static str, u64)> {
    let reading = |line: &str| {
        let (field, value) = line.split_once(":.")?;
        let &(_, name) = FIELDS.iter().find(|(known, _)| *known == field)?;
        Some((name, value.trim_start_matches('.').trim().trim_end_matches('X').parse().ok()?))
    };
    output.lines().filter_map(reading).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_errors_and_the_active_width_are_read_and_nothing_else() {
        let output = "# Port counters: Lid 2 port 3\nSymbolErrorCounter:......65535\nPortXmitData:....44\n\
                      LinkWidthEnabled:....4X\nLinkWidthActive:.....2X\nLinkDownedCounter:.....?";
        assert_eq!(read(output), [("symbol_error", 65535), ("link_width", 2)]);
    }
}
