//! A purchasing department, for the batch example. It checks a supplier's details, and keeps no books.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "onboard",
    description: "Checks the form of a VAT number from AT, DE or PT, checks an IBAN's check digits, \
                  and gives a supplier's account its number and its terms of payment.",
    example: r#"{"check_iban": "DE89 3704 0044 0532 0130 00"}"#,
};

/// What each country's VAT numbers start with, and how many digits follow.
const VAT_FORMS: [(&str, usize); 3] = [("ATU", 8), ("DE", 9), ("PT", 9)];
/// From this credit limit upwards, a supplier is paid in 60 days and not in 30.
const LARGE_CREDIT_LIMIT: f64 = 10_000.0;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    CheckVat(String),
    CheckIban(String),
    OpenAccount { supplier: String, limit: f64 },
}

pub(crate) async fn work(job: Job) -> JobResult {
    match parse_request(job.message(), &SKILL)? {
        Request::CheckVat(number) => data_result(json!({"country": country_of_vat(&number)?})),
        Request::CheckIban(iban) => data_result(json!({"iban": checked_iban(&iban)?})),
        Request::OpenAccount { supplier, limit } => {
            let days = if limit >= LARGE_CREDIT_LIMIT { 60 } else { 30 };
            data_result(json!({"account": format!("V-{supplier}"), "days": days}))
        }
    }
}

fn country_of_vat(number: &str) -> Result<&'static str, String> {
    for (prefix, length) in VAT_FORMS {
        let Some(digits) = number.strip_prefix(prefix) else {
            continue;
        };
        if digits.len() != length || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(format!("a VAT number has {length} digits after {prefix}"));
        }
        return Ok(&prefix[..2]);
    }
    Err("a VAT number starts with ATU, DE or PT".into())
}

/// The IBAN without its spaces. With its first four characters moved to its end, and each letter
/// read as a number from 10 to 35, a valid one leaves 1 when it is divided by 97.
fn checked_iban(written: &str) -> Result<String, String> {
    let iban = written.replace(' ', "");
    let mut rotated = iban.chars().skip(4).chain(iban.chars().take(4));
    let remainder = rotated.try_fold(0, |remainder, character| {
        let value = character.to_digit(36)?;
        let shift = if value < 10 { 10 } else { 100 };
        Some((remainder * shift + value) % 97)
    });
    if (15..=34).contains(&iban.len()) && remainder == Some(1) {
        Ok(iban)
    } else {
        Err("the IBAN's check digits do not match".into())
    }
}
