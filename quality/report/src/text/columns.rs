//! The profile, a line for each column. Columns of a kind share a table, which has the figures that suit them.

use console::Style;
use icegauge_common::report::{ColumnReport, Figures, Histogram, Unit};
use icegauge_common::words::{self, Digits, about};
use itertools::Itertools;
use serde_json::Value as Json;

use super::Page;
use super::grid::{Cell, Fit, cut};
use crate::inert;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_BARS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Time,
    Other,
}

impl Kind {
    fn of(column: &ColumnReport) -> Self {
        match column.type_name.split('(').next().unwrap_or_default() {
            _ if column.redacted => Self::Other,
            "int" | "long" | "float" | "double" | "decimal" => Self::Number,
            name if name == "date" || name.starts_with("time") => Self::Time,
            _ => Self::Other,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Number => "Numbers",
            Self::Time => "Times",
            Self::Other => "Text and others",
        }
    }

    fn headers(self) -> &'static [(&'static str, Fit)] {
        match self {
            Self::Number => &[("min", Fit::Right), ("mean", Fit::Right), ("max", Fit::Right), ("histogram", Fit::Left)],
            Self::Time => &[("min", Fit::Left), ("max", Fit::Left), ("histogram", Fit::Left)],
            Self::Other => &[("blank", Fit::Right), ("length", Fit::Right), ("most frequent", Fit::Cut)],
        }
    }

    fn cells(self, column: &ColumnReport, figures: &Figures) -> Vec<Cell> {
        let bars = || Cell::styled(figures.histogram.as_ref().map(bars).unwrap_or_default(), Style::new().cyan());
        match self {
            Self::Number => {
                let digits = Digits::to_tell_apart([&figures.min, &figures.max], figures.mean);
                let mean = figures.mean.map_or("–".into(), |mean| digits.number(mean));
                let figures = [digits.figure(&figures.min), mean, digits.figure(&figures.max)];
                figures.into_iter().map(Cell::new).chain([bars()]).collect()
            }
            Self::Time => vec![Cell::new(to_the_minute(&figures.min)), Cell::new(to_the_minute(&figures.max)), bars()],
            Self::Other => {
                let blank = figures.blanks.or(figures.empties).map(|blank| words::share(blank, figures.count));
                let sizes = figures.length.as_ref().or(figures.size.as_ref());
                let length = sizes.and_then(|sizes| Some([sizes.min?, sizes.max?].iter().dedup().join("–")));
                let top = if column.redacted { "(redacted)".into() } else { most_frequent(figures) };
                [blank.unwrap_or_default(), length.unwrap_or_default(), top].map(Cell::new).into()
            }
        }
    }
}

pub fn write(page: &mut Page, columns: &[ColumnReport]) {
    let profiled = columns.iter().filter_map(|column| Some((column, column.profile.as_ref()?))).collect_vec();
    for kind in [Kind::Number, Kind::Time, Kind::Other] {
        let of_kind = profiled.iter().filter(|(column, _)| Kind::of(column) == kind);
        let rows = of_kind.map(|(column, figures)| row(kind, column, figures)).collect_vec();
        let first = [("column", Fit::Cut), ("type", Fit::Cut), ("nulls", Fit::Right), ("distinct", Fit::Right)];
        page.table(kind.title(), &[&first, kind.headers(), &[("score", Fit::Right)]].concat(), &rows);
    }
    for (column, figures) in &profiled {
        let odd = [(figures.nans, "NaN"), (figures.infinities, "infinite value")];
        let odd = odd.iter().filter_map(|(count, noun)| Some(words::counted(count.filter(|n| *n > 0)?, noun)));
        if let odd @ [_, ..] = odd.collect_vec().as_slice() {
            let name = cut(&inert(&column.name), 40);
            page.note(0, &format!("{name} has {}, left out of its figures", odd.join(" and ")));
        }
    }
    if profiled.iter().any(|(_, figures)| !figures.estimated.is_empty()) {
        page.note(0, "~ marks an estimate");
    }
    if profiled.iter().any(|(_, figures)| figures.unit == Unit::Elements) {
        page.note(0, "* is counted in elements of a list or map, not in rows");
    }
}

fn row(kind: Kind, column: &ColumnReport, figures: &Figures) -> Vec<Cell> {
    let estimated = figures.estimated.iter().any(|name| name == "distinct");
    let type_name = column.type_name.split('<').next().unwrap_or_default().replace(' ', "");
    let mut cells = vec![
        Cell::new(&column.name),
        Cell::styled(type_name + if figures.unit == Unit::Elements { "*" } else { "" }, Style::new().dim()),
        Cell::new(words::share(figures.nulls, figures.count)),
        Cell::new(figures.distinct.map(|distinct| about(estimated, words::count(distinct))).unwrap_or_default()),
    ];
    cells.extend(kind.cells(column, figures));
    let flawed = column.score.is_some_and(|score| score < 100.0);
    cells.push(Cell::styled(words::score(column.score), if flawed { Style::new().yellow() } else { Style::new() }));
    cells
}

/// Two time stamps fit on a line only without their seconds. Zoned ones are in UTC.
fn to_the_minute(time: &Json) -> String {
    let text = words::figure(time);
    match text.split_once('T') {
        Some((date, time)) => format!("{date} {}", time.get(..5).unwrap_or(time)),
        None => text,
    }
}

fn most_frequent(figures: &Figures) -> String {
    let estimated = figures.estimated.iter().any(|name| name == "top");
    if figures.top.first().is_none_or(|top| top.count == 1) && figures.count > figures.nulls + 1 {
        let note = if estimated { "(no value stands out)" } else { "(no value repeats)" };
        return figures.distinct.map(|_| note.to_owned()).unwrap_or_default();
    }
    // The share comes first, so that a long value loses only its own end.
    let top = figures.top.iter().take(3);
    top.map(|top| format!("{} {}", about(estimated, words::share(top.count, figures.count)), words::value(&top.value)))
        .join(", ")
}

/// A bin with any value in it has a bar, however low, so that outliers show.
fn bars(histogram: &Histogram) -> String {
    let merged = histogram.bins.chunks(histogram.bins.len().div_ceil(MOST_BARS).max(1));
    // The last bar may stand for fewer bins than the others, so each shows the mean of its own.
    let means =
        merged.map(|bins| bins.iter().map(|bin| bin.count as f64).sum::<f64>() / bins.len() as f64).collect_vec();
    let most = means.iter().copied().fold(0.0, f64::max);
    let bars = means.iter().map(|mean| if *mean == 0.0 { ' ' } else { BARS[(mean / most * 7.0).round() as usize] });
    about(histogram.estimated, bars.collect())
}
