//! The dashboard in Chromium.

use rustix::process::Signal;

use super::Site;
use crate::browser::Browser;
use crate::harness::Scratch;

mod browser {
    use super::*;

    #[test]
    #[ignore = "needs Chromium"]
    fn a_run_is_seen_to_queue_advance_and_end_and_its_slow_node_leads_to_the_evidence() {
        let (scratch, browser) = (Scratch::for_load(), Browser::start());
        let mut site = Site::start(&scratch, "--dashboard 127.0.0.1:0");
        let top = site.dashboard();
        browser.open(&top);
        browser.wait_for("main", "No worker has connected");
        browser.eval("window.wasNotReloaded = true");

        let _fleet = site.simulate(8, "--real-time --devices 2 --rails 1 --fault node:sim3:30% --seed 1");
        let submit = |flags: &str| {
            site.run_as("first", &format!("ramp --detach --profile prolog --progress-timeout 1m {flags}"))
                .json()
        };
        submit("--ramp-run-id blocker --duration 1h");
        submit("--ramp-run-id weekly --duration 1s --only compute --node-counts 2,4,8");
        browser.wait_for("#queue", "waiting for the run blocker to be done with sim[1-8]");
        browser.wait_for("#environment-groups", "sim[1-8] 8");
        assert_eq!(browser.eval("window.wasNotReloaded"), true);

        browser.click("#queue a[href='runs/weekly']");
        browser.wait_for(".progress", "queued");
        browser.wait_for(".verdict", "UNFINISHED");
        browser.eval(
        "(window.seen = new Set()) && new MutationObserver(() => seen.add(document.querySelector('.activity').textContent))
            .observe(document.body, {childList: true, subtree: true})",
    );
        site.run_as("first", "cancel blocker");
        browser.wait_for(".verdict", "FAIL");
        let seen = browser.eval("[...seen].filter(activity => /^(step|retesting)/.test(activity))");
        assert!(seen.as_array().unwrap().len() >= 2, "{seen}");

        browser.click(".heat svg a.fail");
        browser.wait_for("dialog", "sim3 is slow on 2 of its 2 devices");
        browser.click("dialog p > a");
        browser.wait_for("#history", "weekly");
        assert!(
            browser.text(".verdict").starts_with("FAIL in weekly")
                && browser.text("#history").contains("blocker")
        );
        browser.click("nav a:nth-of-type(2)");
        browser.wait_for("#runs", "cancelled by first");
        browser.click("nav a");
        browser.wait_for("#nodes tbody tr:first-child", "sim3 idle fail slow_node weekly");
        browser.assert_clean(&top);

        site.coordinator.signal(Signal::STOP);
        browser.wait_for("#stale", "The coordinator has not answered");
    }
}
