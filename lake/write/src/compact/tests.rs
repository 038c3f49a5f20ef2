use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::{StreamExt, stream};
use icegauge_common::schema::{Schema, Type};
use icegauge_scan::Reader;
use icegauge_scan::budget::Budget;
use icegauge_scan::split::Reading;
use icegauge_storage::Resolver;

use super::*;
use crate::PartitionPart;
use crate::layout::SortPart;
use crate::rows::{Piece, write};

struct Bench {
    group: Group,
    layout: Arc<Layout>,
    storage: Storage,
    _folder: tempfile::TempDir,
}

impl Bench {
    fn new(change: impl FnOnce(&mut Layout)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fields = vec![Field::optional(1, "id", Type::Long), Field::optional(2, "name", Type::String)];
        let mut layout = Layout {
            schema: Schema { fields: fields.clone() },
            spec_id: 0,
            partition: Vec::new(),
            sort_order_id: 0,
            sort: Vec::new(),
            folder: folder.path().display().to_string(),
            format_version: 2,
            properties: Default::default(),
        };
        change(&mut layout);
        let resolver = Resolver { recorded: layout.folder.clone(), ..Resolver::default() };
        let slice = Slice { reading: Arc::new(Reading { resolver, ..Reading::default() }), ..Slice::default() };
        let (reader, storage) =
            (Reader::new(Budget { threads: 2, memory: 16 << 20 }).unwrap(), Storage::new(Default::default()));
        let group =
            Group { rows: Rows::new(reader, storage.clone(), slice, None), fields, partition: None, threads: 2 };
        Self { group, layout: Arc::new(layout), storage, _folder: folder }
    }

    async fn write(&self, rows: &[(i64, Option<&str>)]) -> Written {
        let piece = |rows: &[(i64, Option<&str>)]| {
            let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
            let names: ArrayRef = Arc::new(rows.iter().map(|row| row.1).collect::<StringArray>());
            Ok(Piece {
                batch: RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap(),
                types: None,
                digest: None,
            })
        };
        let pieces = stream::iter(rows.chunks(4000).map(piece).collect::<Vec<_>>()).boxed();
        let options = Options { fitting: Fitting::Exact, wants_digest: true, threads: 2 };
        write(pieces, self.layout.clone(), options, self.storage.clone(), self.group.rows.reader.clone()).await.unwrap()
    }

    async fn fault(&self, written: &Written) -> String {
        self.group
            .prove(written, &self.layout, &self.storage)
            .await
            .err()
            .map(|error| error.message)
            .unwrap_or_default()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_that_changes_rows_is_caught() {
    let bench = Bench::new(|_| {});
    let (a, b) = ((1, Some("a")), (2, Some("b")));
    let right = bench.write(&[a, b]).await;
    assert_eq!(bench.fault(&right).await, "");
    for wrong in [&[a][..], &[a, b, b], &[a, (2, None)], &[(1, Some("b")), (2, Some("a"))]] {
        let planted = Written { digest: right.digest, ..bench.write(wrong).await };
        assert!(bench.fault(&planted).await.contains("do not hold the same rows"), "{wrong:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_that_misdescribes_a_file_is_caught() {
    let part = PartitionPart { name: "tens".into(), source_id: 1, transform: "truncate[10]".into(), ty: Type::Long };
    let bench = Bench::new(|layout| layout.partition.push(part));
    type Plant = fn(&mut NewFile);
    let planted: [(Plant, &str); 5] = [
        (|file| file.columns[0].upper = Some(1i64.to_le_bytes().into()), "`id` has values that"),
        (|file| file.columns[1].lower = Some(b"aa".into()), "`name` has values that"),
        (|file| file.columns[1].nulls = Some(0), "said to have none"),
        (|file| file.partition = vec![Value::Int(10)], "another partition"),
        (|file| file.records = 1, "it has 2 rows"),
    ];
    for (plant, cause) in planted {
        let mut written = bench.write(&[(1, Some("a")), (2, None)]).await;
        assert_eq!(bench.fault(&written).await, "");
        plant(&mut written.files[0]);
        assert!(bench.fault(&written).await.contains(cause), "{cause}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn more_rows_than_memory_holds_come_out_in_order_in_one_file() {
    let order = SortPart { source_id: 1, transform: "identity".into(), descending: true, nulls_first: false };
    let bench = Bench::new(|layout| layout.sort.push(order));
    let mut rng = fastrand::Rng::with_seed(5);
    let written = bench
        .write(&(0..100_000).map(|_| (rng.i64(0..30_000), Some("some text to fill a run"))).collect::<Vec<_>>())
        .await;
    assert_eq!((written.files.len(), bench.fault(&written).await.as_str()), (1, ""));
    let file = std::fs::File::open(&written.files[0].path).unwrap();
    let batches = parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 100_000).unwrap();
    let ids =
        batches.map(|batch| batch.unwrap().column(0).as_any().downcast_ref::<Int64Array>().unwrap().values().to_vec());
    assert!(ids.flatten().is_sorted_by(|a, b| a >= b));
}
