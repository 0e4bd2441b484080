//! What a vendor asks for about a GPU before it repairs or replaces it.

use std::collections::BTreeMap;

use fleetramp_model::condition::{Age, RecoveryAction};
use fleetramp_model::gpu::Gpu;
use fleetramp_model::inventory::Inventory;

use super::gpu_health::GpuRecord;
use super::symptoms::xids::listed;

impl GpuRecord {
    /// Returns the GPU's versions, and its readings as they were last. A count of zero is left out.
    pub(crate) fn vendor_readings(&self, node: &Inventory, gpu: &Gpu) -> BTreeMap<String, String> {
        let condition = &self.condition;
        let logged = |is_of_a_switch, is_old| {
            let wanted = condition.logged_errors.iter().filter(move |error| {
                (error.is_of_a_switch, error.age == Age::BeforeReset) == (is_of_a_switch, is_old)
            });
            wanted.map(|error| error.number)
        };
        let counted = |count: Option<u64>| count.filter(|&count| count > 0).map(|count| count.to_string());
        let action = condition.recovery_action.filter(|&action| action != RecoveryAction::None);
        let faults: Vec<_> = condition.fabric_faults.iter().map(|fault| fault.word()).collect();
        let named = [
            ("vbios", gpu.vbios.clone()),
            ("driver", node.gpu_libraries.as_ref().map(|libraries| libraries.nvml.version.clone())),
            ("xids", listed(self.xids.iter().copied().chain(logged(false, false)))),
            ("xids_before_reset", listed(logged(false, true))),
            ("sxids", listed(logged(true, false))),
            ("recovery_action", action.map(|action| action.to_string())),
            ("inactive_nvlinks", listed(condition.nvlinks.iter().flat_map(|links| links.inactive.clone()))),
            ("nvlink_fabric", (!faults.is_empty()).then(|| faults.join(", "))),
            ("sram_uncorrected", counted(condition.sram_errors)),
            ("retired_pages", counted(condition.retired_pages)),
            ("max_temperature_c", self.hottest_c.map(|celsius| celsius.to_string())),
            ("max_memory_temperature_c", self.hottest_memory_c.map(|celsius| celsius.to_string())),
        ];
        let totals =
            self.latest_totals.iter().map(|(counter, &total)| (counter.word(), counted(Some(total))));
        named.into_iter().chain(totals).filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}
