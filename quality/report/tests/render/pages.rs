use icegauge_common::report::Report;
use icegauge_report::dashboard::{self, Frame};
use icegauge_report::{Finding, Format, Health, Options};

use crate::{PLANTED, draw, orders, planted, with_history};

/// The words of a page's main part, a line for each line of its source that has any.
pub fn words(page: &str) -> String {
    let main = page.split_once("<main").unwrap().1.split_once("</main>").unwrap().0;
    let line = |line: &str| {
        let texts = line.split('<').map(|piece| piece.rsplit('>').next().unwrap().trim());
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
    };
    main.lines().map(line).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn health(text: &str) -> Health {
    let finding = Finding {
        title: format!("28 small files{text}"),
        broken: false,
        cost: format!("Each read opens 28 files where 1 would do{text}"),
        examples: vec![format!("day=2026-02-01{text}")],
        fixes: vec![(format!("Trino{text}"), format!("ALTER TABLE orders EXECUTE optimize{text}"))],
    };
    Health { facts: vec![(format!("Data files{text}"), format!("28{text}"))], findings: vec![finding] }
}

#[test]
fn report() {
    let options = Options { health: Some(health("")), ..with_history() };
    let page = icegauge_report::report(&orders(), Format::Html, &options).unwrap();
    insta::assert_snapshot!(words(&page));
}

#[test]
fn planted_tags_stay_text_on_a_served_report() {
    let options = Options { health: Some(health(PLANTED)), ..with_history() };
    let page = dashboard::report(&planted(), &options, PLANTED, &Frame::default()).unwrap();
    assert!(page.contains("&lt;img") && !page.contains("<img") && !page.contains(['\x1b', '\u{202e}']));
    assert_eq!(page.matches("</script>").count(), 1);
}

#[test]
fn a_report_with_nothing_to_show_says_so() {
    assert!(words(&draw(&Report::default(), Format::Html)).contains("no score"));
}

#[test]
fn a_file_may_reach_nothing_and_a_served_page_only_its_server() {
    assert!(draw(&orders(), Format::Html).contains("connect-src 'none'; form-action 'none'"));
    let policy = dashboard::content_security_policy();
    assert!(
        policy.starts_with("default-src 'none'") && policy.contains("connect-src 'self'") && !policy.contains("unsafe")
    );
}
