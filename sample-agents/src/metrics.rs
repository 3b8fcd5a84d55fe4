//! An agent that computes a company's carbon intensity from a table of emissions and revenue.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request, round_to_hundredths};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "carbon-intensity",
    description: "A company's carbon intensity for a year, in t CO2e per USD million of revenue. \
                  Sample data only.",
    example: r#"{"company": "Micron", "year": 2023}"#,
};

/// What one company reported for one year.
struct AnnualReport {
    company: &'static str,
    year: u32,
    /// In t CO2e.
    emissions: f64,
    /// In USD million, or `None` if it was not reported.
    revenue: Option<f64>,
}

/// Every figure is invented. The 2023 rows of the first four companies are chosen to reproduce the
/// intensities, and the missing revenue, of the worked example in arXiv:2610.14818.
const REPORTS: &[AnnualReport] = &[
    AnnualReport {
        company: "STMicroelectronics",
        year: 2023,
        emissions: 773_000.0,
        revenue: Some(17_000.0),
    },
    AnnualReport {
        company: "Infineon",
        year: 2023,
        emissions: 492_800.0,
        revenue: Some(17_000.0),
    },
    AnnualReport {
        company: "Micron",
        year: 2023,
        emissions: 6_819_000.0,
        revenue: Some(15_500.0),
    },
    AnnualReport {
        company: "TSMC",
        year: 2023,
        emissions: 11_000_000.0,
        revenue: None,
    },
    AnnualReport {
        company: "Example Cement",
        year: 2023,
        emissions: 9_000_000.0,
        revenue: Some(3_000.0),
    },
    AnnualReport {
        company: "Example Software",
        year: 2023,
        emissions: 12_000.0,
        revenue: Some(4_800.0),
    },
    AnnualReport {
        company: "Example Software",
        year: 2022,
        emissions: 13_200.0,
        revenue: Some(4_400.0),
    },
];

#[derive(Deserialize)]
struct IntensityRequest {
    company: String,
    year: u32,
}

pub(crate) struct CompanyIntensity {
    /// The company's name as the table spells it.
    pub(crate) company: &'static str,
    /// In t CO2e per USD million of revenue.
    pub(crate) intensity: f64,
}

/// Finds a company by name, ignoring case, and computes its intensity for `year`.
pub(crate) fn look_up_intensity(company: &str, year: u32) -> Result<CompanyIntensity, String> {
    let is_by_company = |report: &AnnualReport| report.company.eq_ignore_ascii_case(company.trim());
    if !REPORTS.iter().any(is_by_company) {
        return Err(format!("no data for a company named {company}"));
    }
    let report = REPORTS
        .iter()
        .find(|report| is_by_company(report) && report.year == year)
        .ok_or_else(|| format!("no data for {year}"))?;
    let revenue = report
        .revenue
        .ok_or_else(|| format!("no revenue for {year}"))?;
    Ok(CompanyIntensity {
        company: report.company,
        intensity: report.emissions / revenue,
    })
}

pub(crate) async fn work(job: Job) -> JobResult {
    let IntensityRequest { company, year } = parse_request(job.message(), &SKILL)?;
    let CompanyIntensity { company, intensity } = look_up_intensity(&company, year)?;
    data_result(json!({
        "company": company,
        "year": year,
        "intensity": round_to_hundredths(intensity),
        "unit": "t CO2e per USD million",
    }))
}
