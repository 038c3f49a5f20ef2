use super::*;

pub(crate) fn parse(text: &str) -> Result<Project> {
    let given = Variables::from([("DAY".into(), "7".into())]);
    Project::parse(text, &Surroundings { folder: "/p", given: &given, all: &yaml::Variables::new(given.clone()) })
}

#[test]
fn a_table_takes_the_defaults_and_its_own_keys_win() {
    let project = parse(
        "defaults: {every: 1h, redact: email, rules: all.yaml, vars: {LOW: 1, HIGH: 2}}
tables:
  - lake/orders/
  - {table: prod.shop.users, rules: ../r.yaml, redact: [phone], every: null, vars: {LOW: 0}, where: 'day = ${DAY}'}
products:
  - {name: sales, domain: shop, tables: [prod.shop.users, orders, orders]}",
    )
    .unwrap();
    let [orders, users] = &project.tables[..] else { panic!("two tables") };
    assert_eq!((orders.name.as_str(), orders.request.rules_file.as_deref()), ("orders", Some("/p/all.yaml")));
    assert_eq!((orders.schedule.every, orders.schedule.on_commit), (Some(Duration::from_secs(3600)), false));
    assert_eq!((users.schedule.every, users.schedule.on_commit), (None, true));
    assert_eq!(
        (users.request.rules_file.as_deref(), users.request.filter.as_deref()),
        (Some("/r.yaml"), Some("day = 7"))
    );
    assert_eq!(users.request.redact, ["phone", "email"]);
    assert_eq!(users.request.variables.values().collect::<Vec<_>>(), ["7", "2", "0"]);
    assert_eq!(project.products[0].tables, [0, 1]);
}

#[test]
fn a_star_makes_a_pattern_unless_it_names_data_files() {
    let project =
        parse("tables: [prod.*, prod.*.csv, 'lake/*', 's3://b/w/t_*', '*', 'in/*.csv', '*.parquet', t]").unwrap();
    let listed = ["prod.a.b", "prod.a.csv", "/p/lake/a/b", "s3://b/w/t_1", "/p/a", "", "", ""];
    let rests = project.tables.iter().zip(listed).map(|(table, listed)| table.pattern.as_ref()?.rest_of(listed));
    let expected = ["a.b", "a.csv", "a/b", "t_1", "a"].map(Some).into_iter().chain([None; 3]);
    assert_eq!(rests.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    assert!(project.tables[5..].iter().all(|table| table.pattern.is_none()));
}

#[test]
fn a_fault_names_its_line_and_no_secret() {
    let faults = [
        ("tabels: [a]", "line 1: unknown key `tabels`; did you mean `tables`?"),
        ("tables: []", "at least one table"),
        ("tables:\n- a/t\n- b/t", "line 3: `t` is listed twice"),
        ("tables:\n- {table: a, rule: r}", "line 2: unknown key `rule`; did you mean `rules`?"),
        ("tables:\n- {table: a, exclude: b}", "line 2: `exclude` needs a `table` that is a pattern"),
        ("tables:\n- {table: a, watch: eror}", "line 2: `watch`: unknown value `eror`; did you mean `error`?"),
        ("tables: [a]\ndashboard: here", "line 2: `dashboard`: it is not an HTTP"),
        ("tables:\n- {table: a, every: 0s}", "line 2: `every`: it must be from 1s"),
        ("tables:\n- {table: a, at: 06:00}", "line 2: `at` needs `every`"),
        (
            "tables: [orders]\nproducts:\n- {name: p, tables: [order]}",
            "line 3: `tables`: no table is named `order`; did",
        ),
        ("tables: [a]\nalerts:\n- {url: 'ftp://secret'}", "line 3: `url`: it is not an HTTP"),
        (
            "tables: [a]\nalerts:\n- {url: 'https://a.invalid', min_score: 0.95}",
            "line 3: `min_score`: `0.95` is ambiguous",
        ),
        ("tables: [a]\nalerts:\n- {url: '${HOOK}'}", "line 3: `${HOOK}` has no value"),
    ];
    for (text, cause) in faults {
        let message = parse(text).and_then(|project| project.webhooks).err().unwrap().message;
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}
