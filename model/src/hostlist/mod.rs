//! Host lists as Slurm writes them: `gpu[008-011,20]`, `r[1-2]n[1-4]`.
//!
//! Our own, because hostlist_iter drops zero padding and hostlist-parser cannot fold.

mod expand;
mod fold;
mod set;

pub use expand::{HostlistError, MAX_HOSTS, expand};
pub use fold::fold;
pub use set::HostSet;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::name::NodeName;

    fn names(text: &str) -> Vec<String> {
        expand(text).unwrap().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn expansion_agrees_with_another_implementation() {
        for text in ["gpu[008-011,020]", "r[1-2]n[1-4]", "a,b[9-11].example.org,c", "n[1-3]-ib"] {
            assert_eq!(names(text), hostlist_parser::parse(text).unwrap(), "{text}");
        }
    }

    #[test]
    fn each_range_keeps_its_own_padding() {
        assert_eq!(names("gpu[008-011,20]"), ["gpu008", "gpu009", "gpu010", "gpu011", "gpu20"]);
    }

    #[test]
    fn spaces_and_stray_commas_separate_hosts() {
        assert_eq!(names(" a, b  c[1, 2],"), ["a", "b", "c1", "c2"]);
    }

    #[test]
    fn errors_give_the_column_and_the_remedy() {
        let error = |text| expand(text).unwrap_err().to_string();
        assert_eq!(error("a,gpu[1-4"), "column 6: this `[` is never closed; add `]`");
        assert_eq!(error("gpu[1,8-4]"), "column 7: the range 8-4 runs backwards; write 4-8");
        assert!(error("gpu[a-c]").starts_with("column 5: expected a number or a range"));
        assert!(error("gpu1]").starts_with("column 5: this `]` has no `[`"));
        assert!(error("a,b;c").starts_with("column 3: \"b;c\" is not a host name"));
    }

    #[test]
    fn huge_lists_are_refused_before_they_are_built() {
        for text in ["n[0-99999999999]", "a[1-999]b[1-999]c[1-999]", "n[0-18446744073709551615]"] {
            assert!(expand(text).unwrap_err().to_string().contains("more than 100000 hosts"), "{text}");
        }
    }

    #[test]
    fn lists_fold_as_slurm_writes_them() {
        for text in ["gpu[008-011,20]", "r[1-2]n[1-4]", "h[1,3]", "h2", "a,n[8-12].x.org", "n[098-102]"] {
            assert_eq!(fold(&expand(text).unwrap()), text);
        }
        assert_eq!(fold(&expand("h3,h1,h2,h1").unwrap()), "h[1-3]");
        assert_eq!(fold(&expand("10.0.0.1,10.0.0.2").unwrap()), "10.0.0.[1-2]");
    }

    #[test]
    fn a_short_name_and_its_fqdn_are_one_host() {
        let set: HostSet = expand("a.dc1,A,b,b.dc1,a.dc2,10.0.0.1,10.0.0.2").unwrap().into_iter().collect();
        let kept: Vec<_> = set.names().iter().map(NodeName::as_str).collect();
        assert_eq!(kept, ["a.dc1", "b", "a.dc2", "10.0.0.1", "10.0.0.2"]);
        assert!(!set.contains(&"10".parse().unwrap()));
    }

    proptest! {
        #[test]
        fn folding_loses_and_invents_nothing(
            hosts in prop::collection::btree_set("[ab][0-2]{0,3}(n[019]{1,2})?(\\.x)?", 1..60),
        ) {
            let parsed: Vec<NodeName> = hosts.iter().map(|host| host.parse().unwrap()).collect();
            let again = names(&fold(&parsed));
            prop_assert_eq!(again.len(), hosts.len());
            prop_assert_eq!(again.into_iter().collect::<BTreeSet<_>>(), hosts);
        }

        #[test]
        fn no_text_panics(text in "[a1-3\\[\\], é-]{0,12}") {
            prop_assert!(expand(&text).unwrap_or_default().len() <= MAX_HOSTS);
        }
    }
}
