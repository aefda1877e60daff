//! The command-line plumbing and the data that examples share.

pub mod pictures;

use std::process::ExitCode;

use clap::{Args, Parser, ValueEnum};
use wellfit::data::{DateOrder, DecimalMark};
use wellfit::distributed::Cluster;
use wellfit::prelude::*;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Decimal {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Order {
    DayFirst,
    MonthFirst,
}

/// Overrides of the CSV reader's guesses.
#[derive(Args, Debug)]
#[command(next_help_heading = "Reading the file")]
pub struct CsvFlags {
    /// The character between cells
    #[arg(long)]
    separator: Option<char>,
    /// The decimal mark
    #[arg(long)]
    decimal: Option<Decimal>,
    /// How to read dates such as 01/02/2024
    #[arg(long)]
    date_order: Option<Order>,
    /// A word that stands for a missing value, in place of the usual ones; repeat it for more
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// A column to read as text; repeat it for more
    #[arg(long, value_name = "COLUMN")]
    text: Vec<String>,
    /// The encoding, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// Whether the first row holds column names
    #[arg(long)]
    header: Option<bool>,
    /// Whether quotes enclose cells
    #[arg(long)]
    quotes: Option<bool>,
    /// The lines before the table
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,
    /// The lines after the table
    #[arg(long, value_name = "N")]
    skip_footer: Option<usize>,
    /// Fill rows that have too few cells with missing values
    #[arg(long)]
    short_rows: bool,
}

impl CsvFlags {
    /// The reader that the flags describe.
    pub fn reader(&self) -> CsvReader {
        fn set<T>(
            reader: CsvReader,
            value: Option<T>,
            set: fn(CsvReader, T) -> CsvReader,
        ) -> CsvReader {
            value.into_iter().fold(reader, set)
        }
        let decimal =
            self.decimal.map(|mark| [DecimalMark::Point, DecimalMark::Comma][mark as usize]);
        let order = self
            .date_order
            .map(|order| [DateOrder::DayFirst, DateOrder::MonthFirst][order as usize]);
        let mut reader = CsvReader::new().short_rows(self.short_rows);
        reader = set(
            reader,
            self.separator.map(|c| c.try_into().unwrap_or(u8::MAX)),
            CsvReader::separator,
        );
        reader = set(reader, decimal, CsvReader::decimal);
        reader = set(reader, order, CsvReader::date_order);
        reader =
            set(reader, Some(&self.missing).filter(|words| !words.is_empty()), CsvReader::missing);
        reader = set(reader, self.encoding.as_deref(), CsvReader::encoding);
        reader = set(reader, self.header, CsvReader::header);
        reader = set(reader, self.quotes, CsvReader::quotes);
        reader = set(reader, self.skip_lines, CsvReader::skip_lines);
        reader = set(reader, self.skip_footer, CsvReader::skip_footer);
        self.text.iter().fold(reader, |reader, name| reader.column(name, ColumnType::Text))
    }
}

/// The processes of `mpirun` with the feature `mpi`, and else this one.
pub fn cluster() -> Result<Cluster> {
    #[cfg(feature = "mpi")]
    return Cluster::world();
    #[cfg(not(feature = "mpi"))]
    Ok(Cluster::local())
}

/// Parses the command line and runs `body`. Any error is printed, and gives exit status 1.
pub fn run<A: Parser>(body: fn(A) -> Result<()>) -> ExitCode {
    match A::try_parse().map(body) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => eprint!("{usage}"),
        // A reader that has seen enough, such as `head`, is no failure.
        Ok(Err(Error::Io { source, .. })) if source.kind() == std::io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Ok(Err(error @ Error::Parse { .. })) => {
            eprintln!("error: {error}\n(--help lists the flags for these settings)")
        }
        Ok(Err(error)) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
