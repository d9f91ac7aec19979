//! Draws the events of a broken order rule. Time runs down, with a lane for each thread and each copy in flight.

use itertools::Itertools;

use super::svg::{self, Area};
use crate::events;
use crate::phrases::shorten;
use gridproof::reference::order::{Event, EventKind, Finding};

const ROW: i32 = 42;
const LINE: i32 = 14;
const MARK: i32 = 24;
const BAR: i32 = 14;
/// In characters: a line of a lane's heading, and of an event's words.
const HEADING: usize = 14;
const WORDS: usize = 110;
const LANE: i32 = HEADING as i32 * svg::EM + 12;

/// A thread's, or that of the copy which the event at this position starts.
#[derive(Clone, Copy, PartialEq)]
enum Lane<'a> {
    Thread(&'a str),
    Copy(usize),
}

/// Each copy comes after the thread that starts it.
fn lanes(events: &[Event]) -> Vec<Lane<'_>> {
    let place = |event: &&Event| (event.who.device.clone(), event.who.core.clone(), event.who.block.clone());
    let sorted = events.iter().sorted_by_key(|event| (place(event), event.who.forks.clone()));
    let lanes = sorted.map(events::actor).unique().flat_map(|thread| {
        let copies = events.iter().positions(move |event| events::actor(event) == thread && event.in_flight.is_some());
        std::iter::once(Lane::Thread(thread)).chain(copies.map(Lane::Copy))
    });
    lanes.collect()
}

fn heading(lane: Lane, events: &[Event]) -> Vec<String> {
    let name = match lane {
        Lane::Thread(name) => name,
        Lane::Copy(at) => events[at].in_flight.as_deref().unwrap_or_default(),
    };
    textwrap::wrap(&shorten(name, 4 * HEADING), HEADING).into_iter().map(String::from).collect()
}

pub fn draw(finding: &Finding) -> String {
    let (events, lanes) = (&finding.events[..], lanes(&finding.events));
    let headings = lanes.iter().map(|&lane| heading(lane, events)).collect_vec();
    let top = 10 + LINE * headings.iter().map(Vec::len).max().unwrap_or(1) as i32;
    let (bottom, right) = (top + ROW * events.len() as i32, LANE * lanes.len() as i32 + 8);
    let middle = |lane: Lane| LANE * lanes.iter().position(|&it| it == lane).unwrap_or(0) as i32 + LANE / 2;
    let level = |at: usize| top + ROW * at as i32 + ROW / 2;
    let words =
        |event| [Some(events::sentence(event)), events::line(event)].map(|it| shorten(&it.unwrap_or_default(), WORDS));
    let width = right + 8 + events.iter().flat_map(words).map(|line| svg::width_of(&line) * 11 / 10).max().unwrap_or(0);

    let fault = events.iter().position(|event| event.is_at_fault).unwrap_or(0);
    let mut shapes = Area { x: 0, y: top + ROW * fault as i32, width, height: ROW }.rect("fault");
    for (&lane, heading) in lanes.iter().zip(&headings) {
        let class = if matches!(lane, Lane::Thread(_)) { "strong" } else { "dim" };
        shapes.extend((1..).zip(heading).map(|(row, line)| svg::text(middle(lane), LINE * row, class, line)));
        shapes += &svg::path("lane", &format!("M{} {top}V{bottom}", middle(lane)));
    }
    for (at, event) in events.iter().enumerate() {
        let (x, y) = (middle(Lane::Thread(events::actor(event))), level(at));
        let until_the_end = |x: i32| Area { x: x - BAR / 2, y: y - BAR / 2, width: BAR, height: bottom - y + BAR / 2 };
        if event.in_flight.is_some() {
            let bar = until_the_end(middle(Lane::Copy(at)));
            shapes += &(svg::path("link", &format!("M{x} {y}H{}", bar.x)) + &bar.rect("flight"));
        }
        if event.kind == EventKind::Blocked {
            shapes += &(until_the_end(x).rect("overrun") + &until_the_end(x).hatch());
        }
        let mark = Area { x: x - MARK / 2, y: y - MARK / 2, width: MARK, height: MARK };
        shapes += &mark.rect(if event.is_at_fault { "collision" } else { "visited" });
        shapes += &mark.line(16, "strong", &(at + 1).to_string());
        let [sentence, line] = words(event);
        shapes += &svg::text(right, y - 2, if event.is_at_fault { "strong left" } else { "left" }, &sentence);
        shapes += &svg::text(right, y + 12, "dim left", &line);
    }
    let legend = [
        (events.iter().any(|event| event.in_flight.is_some()), " A solid bar is a transfer that is still in flight."),
        (events.iter().any(|event| event.kind == EventKind::Blocked), " A hatched bar is a wait that never returns."),
    ];
    let legend: String = legend.iter().filter(|each| each.0).map(|each| each.1).collect();
    let caption =
        format!("One schedule that breaks {}, from the top down. The fault is event {}.", finding.rule, fault + 1);
    svg::figure(width, bottom + 4, &shapes, &(caption + &legend))
}
