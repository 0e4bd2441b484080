//! NVML's numbered fields.
#![allow(unsafe_code)]

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::SampleValueType;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper_sys::bindings::{nvmlFieldValue_t, nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT};

/// Reads fields, and matches the replies by position. From driver 580.82 the wrapper asks for some
/// fields under other numbers, and the replies have those numbers.
pub(crate) fn read<const N: usize>(device: &Device, ids: [u32; N]) -> [Option<u64>; N] {
    let samples = device.field_values_for(&ids.map(FieldId)).unwrap_or_default();
    std::array::from_fn(|at| whole(samples.get(at)?.as_ref().ok()?.value.as_ref().ok()?))
}

/// Reads a field that may be negative. The wrapper knows no signed type of 32 bits.
pub(crate) fn read_signed(device: &Device, id: u32) -> Option<i64> {
    read_scoped(device, [(id, 0)].into_iter()).pop()?
}

/// Reads the fields of each of a GPU's NVLinks in turn. The wrapper cannot name a link.
pub(crate) fn of_each_link(device: &Device, links: u32, ids: &[u32]) -> Vec<Option<i64>> {
    read_scoped(device, (0..links).flat_map(|link| ids.iter().map(move |&id| (id, link))))
}

pub(crate) fn sum_over_links(device: &Device, links: u32, ids: &[u32]) -> Option<u64> {
    let counts = of_each_link(device, links, ids).into_iter().filter_map(|count| count?.try_into().ok());
    counts.reduce(u64::saturating_add)
}

/// Returns one value for each pair of a field and a scope.
fn read_scoped(device: &Device, fields: impl Iterator<Item = (u32, u32)>) -> Vec<Option<i64>> {
    // SAFETY: it is a C struct of numbers, for which zeros are valid.
    let blank: nvmlFieldValue_t = unsafe { std::mem::zeroed() };
    let mut values: Vec<_> =
        fields.map(|(id, scope)| nvmlFieldValue_t { fieldId: id, scopeId: scope, ..blank }).collect();
    let function = device.nvml().lib().nvmlDeviceGetFieldValues.as_ref().ok().filter(|_| !values.is_empty());
    // SAFETY: the handle is a live device's, and the count is the array's length.
    let status = function
        .map(|function| unsafe { function(device.handle(), values.len() as i32, values.as_mut_ptr()) });
    let number = |field: &nvmlFieldValue_t| {
        if status != Some(0) || field.nvmlReturn != 0 {
            None
        } else if field.valueType == nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT {
            // SAFETY: the type says that this member of the union was written.
            Some(unsafe { field.value.siVal }.into())
        } else {
            match SampleValue::from_tag_and_union(
                &SampleValueType::try_from(field.valueType).ok()?,
                field.value,
            ) {
                SampleValue::I64(value) => Some(value),
                unsigned => whole(&unsigned)?.try_into().ok(),
            }
        }
    };
    values.iter().map(number).collect()
}

fn whole(value: &SampleValue) -> Option<u64> {
    match *value {
        SampleValue::U32(value) => Some(value.into()),
        SampleValue::U64(value) => Some(value),
        SampleValue::I64(value) => value.try_into().ok(),
        SampleValue::F64(value) => (value >= 0.0).then_some(value as u64),
    }
}
