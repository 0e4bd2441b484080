//! What a GPU could do at most, at the clock that it ran at.

use fleetramp_model::inventory::Device;
use fleetramp_model::workload::Precision;

/// These are the dense operations that one SM does in one cycle, in fp64, fp32 and fp16. They are NVIDIA's
/// stated peaks, divided by the cards' SMs and boost clocks. The table goes by name, since an H20 has an
/// H100's compute capability and a fraction of its speed.
///
/// Some models have their fp64 cut down, and have no peak for it here.
const MODELS: [(&[&str], Option<f64>, [f64; 2]); 8] = [
    (&["V100", "V100S"], Some(64.0), [128.0, 1024.0]),
    (&["A100", "A800", "A30"], Some(128.0), [128.0, 2048.0]),
    (&["L40S"], None, [256.0, 1024.0]),
    (&["H100", "H200", "GH200"], Some(256.0), [256.0, 4096.0]),
    (&["H800"], None, [256.0, 4096.0]),
    (&["H20"], None, [256.0, 1024.0]),
    (&["B200", "GB200"], Some(128.0), [256.0, 8192.0]),
    (&["B300", "GB300"], None, [256.0, 8192.0]),
];

/// Returns the GPU's peak throughput at this clock, if its model is in the table.
pub(crate) fn flops_per_s(device: &Device, precision: Precision, clock_mhz: f64) -> Option<f64> {
    let is_named = |name: &&str| device.model.split([' ', '-']).any(|word| word == *name);
    let &(_, fp64, [fp32, fp16]) = MODELS.iter().find(|(names, ..)| names.iter().any(is_named))?;
    let per_cycle = match precision {
        Precision::Fp64 => fp64?,
        Precision::Fp32 => fp32,
        Precision::Tf32 => fp16 / 2.0,
        Precision::Fp16 | Precision::Bf16 => fp16,
        // A B300 has its int8 cut down too.
        Precision::Int8 if ["B300", "GB300"].iter().any(is_named) => return None,
        Precision::Fp8 | Precision::Int8 => fp16 * 2.0,
    };
    Some(per_cycle * f64::from(device.gpu.as_ref()?.sm_count) * clock_mhz * 1e6)
}

#[cfg(test)]
mod tests {
    use fleetramp_model::gpu::Gpu;
    use fleetramp_model::inventory::DeviceKind;

    use super::*;

    #[test]
    fn boost_clocks_give_the_peaks_of_the_data_sheets() {
        let teraflops = |model: &str, sm_count, precision, clock_mhz| {
            let gpu = Some(Gpu { sm_count, ..Gpu::default() });
            let device = Device { kind: DeviceKind::Gpu, model: model.into(), cores: Vec::new(), gpu };
            flops_per_s(&device, precision, clock_mhz).map(|peak| (peak / 1e12).round())
        };
        assert_eq!(teraflops("Tesla V100-SXM2-32GB", 80, Precision::Fp16, 1530.0), Some(125.0));
        assert_eq!(teraflops("NVIDIA A100-SXM4-80GB", 108, Precision::Bf16, 1410.0), Some(312.0));
        assert_eq!(teraflops("NVIDIA H100 80GB HBM3", 132, Precision::Fp8, 1830.0), Some(1979.0));
        assert_eq!(teraflops("NVIDIA H100 80GB HBM3", 132, Precision::Fp64, 1980.0), Some(67.0));
        assert_eq!(teraflops("NVIDIA L40S", 142, Precision::Fp8, 2520.0), Some(733.0));
        assert_eq!(teraflops("NVIDIA L40S", 142, Precision::Fp32, 2520.0), Some(92.0));
        assert_eq!(teraflops("NVIDIA H800", 132, Precision::Bf16, 1830.0), Some(989.0));
        assert_eq!(teraflops("NVIDIA H800", 132, Precision::Fp64, 1830.0), None);
        assert_eq!(teraflops("NVIDIA RTX A1000", 18, Precision::Bf16, 1400.0), None);
    }
}
