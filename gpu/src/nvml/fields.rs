//! NVML's numbered fields.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::SampleValueType;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper_sys::bindings::nvmlFieldValue_t;

/// Reads fields, and matches the replies by position. From driver 580.82 the wrapper asks for some
/// fields under other numbers, and the replies have those numbers.
pub(crate) fn read<const N: usize>(device: &Device, ids: [u32; N]) -> [Option<u64>; N] {
    let samples = device.field_values_for(&ids.map(FieldId)).unwrap_or_default();
    std::array::from_fn(|at| whole(samples.get(at)?.as_ref().ok()?.value.as_ref().ok()?))
}

/// Sums the fields over a GPU's NVLinks. The wrapper cannot name a link.
pub(crate) fn sum_over_links(device: &Device, links: u32, ids: &[u32]) -> Option<u64> {
    if links == 0 {
        return None;
    }
    // SAFETY: it is a C struct of numbers, for which zeros are valid.
    let blank: nvmlFieldValue_t = unsafe { std::mem::zeroed() };
    let of_link = |link| ids.iter().map(move |&id| nvmlFieldValue_t { fieldId: id, scopeId: link, ..blank });
    let mut values: Vec<_> = (0..links).flat_map(of_link).collect();
    let function = device.nvml().lib().nvmlDeviceGetFieldValues.as_ref().ok()?;
    // SAFETY: the handle is a live device's, and the count is the array's length.
    let status = unsafe { function(device.handle(), values.len() as i32, values.as_mut_ptr()) };
    let read = values.iter().filter(|value| status == 0 && value.nvmlReturn == 0).filter_map(|value| {
        whole(&SampleValue::from_tag_and_union(
            &SampleValueType::try_from(value.valueType).ok()?,
            value.value,
        ))
    });
    read.reduce(u64::saturating_add)
}

fn whole(value: &SampleValue) -> Option<u64> {
    match *value {
        SampleValue::U32(value) => Some(value.into()),
        SampleValue::U64(value) => Some(value),
        SampleValue::I64(value) => value.try_into().ok(),
        SampleValue::F64(value) => (value >= 0.0).then_some(value as u64),
    }
}
