//! The times that cron lines and intervals give, and the errors for wrong ones.

use super::*;
use jiff::Timestamp;

fn moment(time: &str) -> Moment {
    time.parse::<Timestamp>().unwrap().into()
}

/// The next ticks of a cron line, in its zone.
fn ticks(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let after = moment(after);
    let timing = Timing::parse(Some(line), Some(zone), None, after).unwrap();
    let show = |tick: Moment| {
        let local = tick.timestamp().to_zoned_datetime(timing.zone());
        local.strftime("%m-%d %H:%M%:z").to_string()
    };
    let ticks = timing.ticks_after(after, after);
    ticks.take(count).map(show).collect()
}

#[test]
fn a_time_of_day_that_the_clocks_skip_ticks_once_right_after_the_gap() {
    assert_eq!(
        ticks("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00Z", 3),
        [
            "03-27 02:30+01:00",
            "03-28 03:00+02:00",
            "03-29 02:30+02:00"
        ]
    );
    assert_eq!(
        ticks("30 2,14 * * *", "Europe/Berlin", "2027-03-28T00:00Z", 2),
        ["03-28 03:00+02:00", "03-28 14:30+02:00"]
    );
}

#[test]
fn a_time_of_day_that_the_clocks_repeat_ticks_once() {
    assert_eq!(
        ticks("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00Z", 2),
        ["10-31 02:30+02:00", "11-01 02:30+01:00"]
    );
    // A search that begins in the second pass must not find it again.
    assert_eq!(
        ticks("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10Z", 1),
        ["11-01 02:30+01:00"]
    );
}

#[test]
fn a_daily_line_ticks_once_for_each_day_of_a_year_in_any_zone() {
    let zones = [
        "Europe/London",
        "America/New_York",
        "America/Santiago",
        "America/Nuuk",
        "Australia/Lord_Howe",
    ];
    for zone in zones {
        for line in ["@daily", "30 1 * * *", "15 2 * * *", "30 23 * * *"] {
            let ticks = ticks(line, zone, "2027-01-10T12:00Z", 366);
            assert_eq!(ticks[0], ticks[365], "{line} in {zone}");
        }
    }
}

#[test]
fn an_hourly_or_every_minute_line_keeps_its_pace_through_both_changes() {
    for (line, step_ms) in [("0 * * * *", 3_600_000), ("* * * * *", 60_000)] {
        for start in ["2027-03-27T23:00Z", "2027-10-30T23:00Z"] {
            let start = moment(start);
            let timing = Timing::parse(Some(line), Some("Europe/Berlin"), None, start).unwrap();
            let expected: Vec<_> = (1..=240).map(|n| Moment(start.0 + n * step_ms)).collect();
            let ticks: Vec<_> = timing.ticks_after(start, start).take(240).collect();
            assert_eq!(ticks, expected, "{line}");
        }
    }
}

#[test]
fn the_usual_spellings_of_cron_are_read() {
    for (line, next) in [
        ("@hourly", "01-01 01:00+00:00"),
        ("  0  9 * *  mon-fri ", "01-01 09:00+00:00"),
        ("0 0 * * 7", "01-03 00:00+00:00"),
        ("5/15 * * * *", "01-01 00:05+00:00"),
        ("0 0 L * *", "01-31 00:00+00:00"),
        ("0 0 29 FEB *", "02-29 00:00+00:00"),
        // With both day fields, either may match.
        ("0 0 15 * MON", "01-04 00:00+00:00"),
    ] {
        let after = "2027-01-01T00:00:00.5Z";
        assert_eq!(ticks(line, "utc", after, 1), [next], "{line}");
    }
}

#[test]
fn an_interval_is_counted_from_the_second_in_which_it_was_set() {
    let timing = Timing::parse(None, None, Some("1m"), Moment(0)).unwrap();
    let next = |after| timing.ticks_after(Moment(7_400), after).next().unwrap();
    assert_eq!(next(Moment(7_400)), second(67));
    assert_eq!(next(Moment(66_999)), second(67));
    assert_eq!(next(second(67)), second(127));
}

#[test]
fn a_wrong_timing_is_refused_with_its_cause() {
    let error = |cron, zone, every| Timing::parse(cron, zone, every, Moment(0)).unwrap_err();
    let long_line = "1,".repeat(200);
    for (line, cause) in [
        ("", "must have 5 fields, not 0"),
        ("* * * *", "must have 5 fields, not 4"),
        ("0 0 2 * * *", "none for seconds or years"),
        ("CRON_TZ=UTC 0 2 * * *", "goes in `zone`"),
        ("60 * * * *", "`60` as its minute; use 0-59"),
        ("*/0 * * * *", "`*/0` as its minute"),
        ("*/90 * * * *", "a step of 90 in its minute"),
        ("0 22-2 * * *", "`22-2` as its hour"),
        ("0 0 0 * *", "`0` as its day of the month"),
        ("0 0 * 13 *", "`13` as its month"),
        ("0 0 * * funday", "`funday` as its day of the week"),
        ("0 0 * * é", "`é` as its day of the week"),
        ("0 0 30 2 *", "never fires"),
        ("@reboot", "no shorthand"),
        ("@every 5m", "`every` for an interval"),
        (&long_line, "limit of 256 bytes"),
    ] {
        let error = error(Some(line), None, None);
        assert!(error.contains(cause), "{error}");
    }
    for (zone, hint) in [
        ("Europe/Berln", "did you mean `Europe/Berlin`?"),
        ("new york", "did you mean `America/New_York`?"),
        ("CEST", "an IANA name"),
        ("+02:00", "an IANA name"),
    ] {
        let error = error(Some("@daily"), Some(zone), None);
        assert!(error.contains(hint), "{error}");
    }
    for (interval, cause) in [
        ("0s", "1s or more"),
        ("1500ms", "whole number of seconds"),
        ("5", "a number and a unit"),
    ] {
        let error = error(None, None, Some(interval));
        assert!(error.contains(cause), "{error}");
    }
    assert!(error(None, Some("UTC"), Some("1h")).contains("no effect"));
    assert!(error(Some("@daily"), None, Some("1h")).contains("not both"));
    assert!(error(None, None, None).contains("say when"));
}
