//! A measurement is one figure of one part, with its metric and with what limits it.

mod bottleneck;
mod metric;

pub use self::bottleneck::{Bottleneck, Route, Statistic};
pub use self::metric::{BUSBW, FLOPS, HOST_COPY, MEMORY_COPY, Metric, Resource};
