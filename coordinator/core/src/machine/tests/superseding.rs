//! When a redrive tells the tasks before it what it has dealt with.

use super::*;

impl TestTask {
    fn news_to_tell(&self) -> Option<RedriveNews> {
        self.state.redrive().news_to_tell()
    }

    fn tell_news(&mut self) -> RedriveNews {
        let news = self.news_to_tell().expect("news to tell");
        self.decide(vec![Input::NewsTold(news.clone())]);
        news
    }
}

#[test]
fn a_redrive_settles_only_once_its_news_is_told_and_a_new_owner_has_the_same_news() {
    let mut first = one_step("");
    let mut redrive = first.observe(0, failed()).redrive();
    assert_eq!(redrive.news_to_tell(), None);
    redrive.observe(0, completed(json!(1))).claim();
    assert!(!redrive.state.settled);
    let recovered = redrive.recovered_state().redrive().news_to_tell();

    let news = redrive.tell_news();
    assert_eq!(recovered.as_ref(), Some(&news));
    assert!(redrive.state.settled);
    assert_eq!(redrive.news_to_tell(), None);

    first.decide(vec![Input::RedriveSettled(news)]);
    assert_eq!(first.count_events("superseded"), 1);
    assert!(first.state.settled);
}

#[test]
fn a_redrive_that_has_dealt_with_nothing_settles_at_once() {
    let mut redrive = one_step("").observe(0, failed()).redrive();
    assert!(redrive.observe(0, failed()).state.settled);
}

#[test]
fn news_is_told_again_after_a_resolution_but_not_after_being_superseded() {
    let mut first = one_step("for_each: [0, 1], require: any, idempotent: true, deadline: 1s");
    while !first.state.settled {
        first.run_to_next_timer();
    }
    // The second task gets a result for one of the two doubts, and leaves the other.
    let mut second = first.redrive();
    second.observe(0, completed(json!(1)));
    while second.news_to_tell().is_none() {
        second.run_to_next_timer();
    }
    let before_resolution = second.tell_news();
    let events_when_settled = second.events.clone();

    let mut third = second.redrive();
    third.observe(1, completed(json!(2)));
    second.decide(vec![Input::RedriveSettled(third.tell_news())]);
    assert_eq!(second.count_events("superseded"), 1);
    assert!(second.state.settled);

    second.events = events_when_settled;
    second.state = second.recovered_state();
    let happened = Resolution::Happened(json!(2));
    second.decide(vec![Input::Resolve(second.last_attempt(1), happened, None)]);
    second.decide(vec![Input::NewsTold(before_resolution.clone())]);
    assert!(!second.state.settled);
    assert_ne!(second.tell_news(), before_resolution);
    assert!(second.state.settled);
}
