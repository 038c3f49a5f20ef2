//! tests/system/care has the rest, with other engines as the judges.

use std::path::Path;

use icegauge_common::health::{FindingKind, Health};
use icegauge_common::{Result, location};
use icegauge_scan::digest::Sum;
use icegauge_storage::{Access, Storage};
use indicatif::ProgressBar;

use crate::health;
use crate::relocate::{Outcome, Request, Scan, relocate};

const ONE_ROW: Sum = Sum { rows: 1, digest: 7 };

fn fixture(name: &str) -> String {
    location::absolute(&format!("{}/../../tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// `sum` stands in for the scans, by the metadata file that each is asked to read.
async fn copy(table: &str, to: &Path, sum: impl Fn(&str) -> Sum) -> Result<Outcome> {
    let request = Request {
        table: table.into(),
        access: Access::default(),
        to: Some((to.to_str().unwrap().into(), Access::default())),
        maps: Vec::new(),
        skip_snapshots: Vec::new(),
        skip_broken: false,
        for_catalog: false,
        from_catalog: false,
        scan: true,
        dry_run: false,
        parallel: 4,
    };
    let scan = |asked: Scan| std::future::ready(Ok(sum(&asked.metadata_file)));
    relocate(&request, &ProgressBar::hidden(), scan).await
}

async fn check(table: &str) -> Result<Health> {
    let request =
        health::Request { verify_with: None, table, name: None, maps: &[], now: chrono::DateTime::UNIX_EPOCH };
    health::check(&Storage::new(Access::default()), request).await
}

#[tokio::test]
async fn a_copy_is_sound_and_a_second_run_only_restores_what_it_lost() {
    for name in ["deletes_parquet", "deletes_orc", "deletes_avro", "deletion_vectors", "evolution"] {
        let table = fixture(name);
        let folder = tempfile::tempdir().unwrap();
        let first = copy(&table, folder.path(), |_| ONE_ROW).await.unwrap();
        let (before, after) = (check(&table).await.unwrap(), check(&first.to).await.unwrap());
        let is_upkeep = |kind| matches!(kind, FindingKind::SmallFiles | FindingKind::DeleteDebt);
        assert_eq!(before.findings[0].kind, FindingKind::StalePaths);
        assert!(after.findings.iter().all(|finding| is_upkeep(finding.kind)), "{:?}", after.findings);
        assert_eq!((after.snapshots, after.files.records), (before.snapshots, before.files.records));
        assert_eq!(after.files.delete_records, before.files.delete_records);

        let again = copy(&table, folder.path(), |_| ONE_ROW).await.unwrap();
        assert_eq!((again.changed, again.present.files), (false, first.copied.files + first.rewritten.files));

        std::fs::remove_dir_all(folder.path().join("data")).unwrap();
        assert_eq!(check(&first.to).await.unwrap().findings[0].kind, FindingKind::MissingFiles);
        let restored = copy(&table, folder.path(), |_| ONE_ROW).await.unwrap();
        assert_eq!((restored.metadata_file, restored.verified_rows), (first.metadata_file, Some(1)));
        assert_eq!(check(&first.to).await.unwrap().findings, after.findings);
    }
}

#[tokio::test]
async fn a_copy_with_other_rows_is_not_committed() {
    let table = fixture("deletes_parquet");
    let folder = tempfile::tempdir().unwrap();
    let before = Sum { rows: 40, digest: 7 };
    for (after, cause) in [
        (Sum { rows: 41, ..before }, "differs in its rows: 40 before and 41 after"),
        (Sum { digest: 8, ..before }, "differs in the values of its 40 rows"),
    ] {
        let error = copy(&table, folder.path(), |file| if file.starts_with(&table) { before } else { after }).await;
        assert!(error.unwrap_err().message.ends_with(cause));
        assert!(check(folder.path().to_str().unwrap()).await.unwrap_err().is_not_found());
    }
}
