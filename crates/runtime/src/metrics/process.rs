//! The usual `process_*` metrics, where there is a `/proc` to read them from.

use std::fmt;
use std::time::SystemTime;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

/// Positions in `/proc/self/stat`, counted from the field after the command's name.
const USER_TICKS: usize = 11;
const SYSTEM_TICKS: usize = 12;
const RESIDENT_PAGES: usize = 21;

#[derive(Debug)]
pub(super) struct Process {
    started: f64,
}

impl Process {
    pub(super) fn new() -> Self {
        Self { started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        put(&mut encoder, "process_start_time_seconds", "When the process started.", &ConstGauge::new(self.started))?;
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let tasks = ConstGauge::new(runtime.metrics().num_alive_tasks() as f64);
            put(&mut encoder, "plumbline_tasks", "Asynchronous tasks that are alive.", &tasks)?;
        }
        let Ok(stat) = std::fs::read_to_string("/proc/self/stat") else { return Ok(()) };
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let field = |index| fields.clone().nth(index).and_then(|field| field.parse::<f64>().ok()).unwrap_or_default();

        let cpu = (field(USER_TICKS) + field(SYSTEM_TICKS)) / rustix::param::clock_ticks_per_second() as f64;
        put(&mut encoder, "process_cpu_seconds", "CPU time used.", &ConstCounter::new(cpu))?;
        let resident = field(RESIDENT_PAGES) * rustix::param::page_size() as f64;
        put(&mut encoder, "process_resident_memory_bytes", "Memory in use.", &ConstGauge::new(resident))?;
        let files = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        put(&mut encoder, "process_open_fds", "Open files and sockets.", &ConstGauge::new(files as f64))
    }
}

fn put(encoder: &mut DescriptorEncoder<'_>, name: &str, help: &str, metric: &impl EncodeMetric) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}
