//! A company's carbon intensity, from a table of emissions and revenue.

use crate::{About, request, two_places};
use a2a_server::Job;
use a2a_types::Part;
use serde::Deserialize;
use serde_json::json;

pub(crate) const ABOUT: About = About {
    skill: "carbon-intensity",
    description: "A company's carbon intensity for a year, in t CO2e per USD million of revenue. Sample data only.",
    example: r#"{"company": "Micron", "year": 2023}"#,
};

/// Company, year, emissions in t CO2e, revenue in USD million.
///
/// Every figure is invented. The 2023 rows of the first four companies are chosen to give the intensities, and the
/// missing revenue, of the worked example in arXiv:2610.14818.
const TABLE: [(&str, u32, f64, Option<f64>); 7] = [
    ("STMicroelectronics", 2023, 773_000.0, Some(17_000.0)),
    ("Infineon", 2023, 492_800.0, Some(17_000.0)),
    ("Micron", 2023, 6_819_000.0, Some(15_500.0)),
    ("TSMC", 2023, 11_000_000.0, None),
    ("Example Cement", 2023, 9_000_000.0, Some(3_000.0)),
    ("Example Software", 2023, 12_000.0, Some(4_800.0)),
    ("Example Software", 2022, 13_200.0, Some(4_400.0)),
];

#[derive(Deserialize)]
struct Question {
    company: String,
    year: u32,
}

/// The company's name as the table has it, and its intensity.
pub(crate) fn intensity(company: &str, year: u32) -> Result<(&'static str, f64), String> {
    let mut rows = TABLE
        .iter()
        .filter(|row| row.0.eq_ignore_ascii_case(company.trim()))
        .peekable();
    rows.peek()
        .ok_or_else(|| format!("no data for a company named {company}"))?;
    let &(company, _, emissions, revenue) = rows
        .find(|row| row.1 == year)
        .ok_or(format!("no data for {year}"))?;
    Ok((
        company,
        emissions / revenue.ok_or(format!("no revenue for {year}"))?,
    ))
}

pub(crate) async fn work(job: Job) -> Result<Vec<Part>, String> {
    let Question { company, year } = request(job.message(), &ABOUT)?;
    let (company, intensity) = intensity(&company, year)?;
    Ok(vec![Part::data(json!({
        "company": company,
        "year": year,
        "intensity": two_places(intensity),
        "unit": "t CO2e per USD million",
    }))])
}
