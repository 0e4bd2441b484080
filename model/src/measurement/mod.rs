//! A measurement is one figure of one part, with its metric and with what limits it.

mod bottleneck;
mod in_result;
mod metric;
mod named_figure;
mod routes;

pub use self::bottleneck::{Bottleneck, Route, Statistic};
pub use self::in_result::{MeasuredPart, Measurement};
pub use self::metric::{
    BUSBW, FLOPS, GPUDIRECT_LOOPBACK, HOST_BOTH_WAYS, HOST_COPY, HOST_DOWNLOAD, HOST_MEMORY, LATENCY_MEDIAN,
    LATENCY_P99, LOOPBACK, MEMORY_COPY, MEMORY_PATTERNS, Metric, PEER_BOTH_WAYS, PEER_COPY, PORT_TO_PORT,
    PULSE_FLOPS, Resource, SCRIPT_COST, SCRIPT_RATE, TRAINING_FLOPS,
};
pub use self::named_figure::{NamedFigure, named_figures};
