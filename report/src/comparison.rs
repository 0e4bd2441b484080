//! Two runs side by side. It opens with what changed around them.

use fleetramp_model::comparison::{Change, Comparison, Scope, Side, Trend};
use fleetramp_model::environment::listed;
use fleetramp_model::metric;
use fleetramp_model::text::{count, one_line, shortened};

use crate::layout::{aligned, wrapped};
use crate::markup::{escaped, section};
use crate::tables::Table;

const MOST_ROWS_IN_TERMINAL: usize = 20;

fn side(side: &Side) -> String {
    let score = side.scalability_score.map(|score| format!(", score {score:.1}")).unwrap_or_default();
    format!("{} at {}: {}{score}", side.ramp_run_id, side.run_at_utc, side.overall_status)
}

/// The lines that come before any figure.
pub(crate) fn opening(comparison: &Comparison) -> Vec<String> {
    let mut lines =
        vec![format!("Before: {}", side(&comparison.before)), format!("After: {}", side(&comparison.after))];
    for (what, changes) in [
        ("The workloads differ", &comparison.workload_changes),
        ("The plan changed", &comparison.plan_changes),
    ] {
        lines.extend((!changes.is_empty()).then(|| format!("{what}: {}.", listed(changes))));
    }
    lines.extend(comparison.environment_changes.iter().map(|change| {
        format!("The environment of {} changed: {}.", change.nodes, listed(&change.differences))
    }));
    lines.extend((comparison.same_environment == Some(true)).then(|| "The environment is the same.".into()));
    lines.extend(comparison.notes.iter().cloned());
    lines
}

pub(crate) fn verdict(comparison: &Comparison) -> String {
    let better = comparison.figures.iter().filter(|change| change.trend == Trend::Better).count();
    let simulated = if comparison.simulated { " (simulated)" } else { "" };
    if comparison.comparable {
        format!(
            "{} and {} beyond the noise, in {}{simulated}",
            count(comparison.regressions, "regression"),
            count(better, "gain"),
            count(comparison.figures.len(), "figure")
        )
    } else {
        format!("the runs are not comparable{simulated}")
    }
}

pub(crate) fn figure_name(change: &Change) -> &str {
    change.metric.trim_end_matches("_flops_per_s").trim_end_matches("_bytes_per_s")
}

fn mark(trend: Trend) -> String {
    match trend {
        Trend::Worse => "WORSE",
        Trend::Better => "better",
        Trend::Same => "",
    }
    .into()
}

/// With their titles. Of the nodes, only those that changed are listed, the worst first.
pub(crate) fn tables(comparison: &Comparison) -> [(&'static str, Table); 4] {
    let of = |scope: Scope, first: &'static str| {
        let mut changes: Vec<_> = comparison
            .figures
            .iter()
            .filter(|change| change.scope == scope && (scope != Scope::Node || change.trend != Trend::Same))
            .collect();
        match scope {
            Scope::Node => changes.sort_by(|a, b| a.change_pct.total_cmp(&b.change_pct)),
            Scope::Arm => changes.sort_by_key(|change| change.trend),
            Scope::Step => {}
        }
        let row = |change: &Change| {
            let [before, after] =
                [change.before, change.after].map(|figure| metric::show(&change.metric, figure));

            vec![
                one_line(&change.name),
                one_line(figure_name(change)),
                before,
                after,
                format!("{:+.1}%", change.change_pct),
                format!("±{:.0}%", change.noise_pct),
                mark(change.trend),
            ]
        };
        Table {
            header: vec![first, "Figure", "Before", "After", "Change", "Noise", ""],
            rows: changes.into_iter().map(row).collect(),
        }
    };
    let mut statuses: Vec<_> = comparison.statuses.iter().collect();
    statuses.sort_by_key(|change| change.trend);
    let statuses = statuses.into_iter().map(|change| {
        vec![
            shortened(&one_line(&change.name), 200),
            one_line(&change.before),
            one_line(&change.after),
            mark(change.trend),
        ]
    });
    [
        ("Steps", of(Scope::Step, "Step")),
        ("Arms", of(Scope::Arm, "Arm")),
        ("Nodes that changed", of(Scope::Node, "Node")),
        ("Statuses", Table { header: vec!["Status of", "Before", "After", ""], rows: statuses.collect() }),
    ]
}

pub fn terminal(comparison: &Comparison) -> String {
    let mut parts = vec![opening(comparison).iter().map(|line| wrapped(line, "    ")).collect::<String>()];
    for (_, mut table) in tables(comparison).into_iter().filter(|(_, table)| !table.rows.is_empty()) {
        let most = if table.header[0] == "Step" { usize::MAX } else { MOST_ROWS_IN_TERMINAL };
        let more = table.rows.split_off(table.rows.len().min(most)).len();
        parts.push(
            aligned(&table)
                + &if more > 0 {
                    format!("--json has {}.\n", count(more, "more row"))
                } else {
                    String::new()
                },
        );
    }
    parts.push(wrapped(
        &format!("{}: {}", comparison.overall_status.word().to_uppercase(), verdict(comparison)),
        "",
    ));
    parts.join("\n")
}

pub fn markdown(comparison: &Comparison) -> String {
    let opening: String = opening(comparison).iter().map(|line| format!("- {}\n", escaped(line))).collect();
    let tables: String = tables(comparison).iter().map(|(title, table)| section(title, "", table)).collect();
    format!(
        "# Comparison\n\n**{}**: {}.\n\n{opening}{tables}",
        comparison.overall_status.word().to_uppercase(),
        verdict(comparison)
    )
}
