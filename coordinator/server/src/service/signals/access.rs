//! Who may send a signal, and whose tasks it is for.
//!
//! A signal's key, such as an order number, is no secret. If any task could take any signal, a
//! caller could start the plan with another's order number and take their payment. So once callers
//! authenticate, every signal names one caller.

use super::SignalOps;
use crate::service::{ErrorCode, Principal, ServiceError};
use muster_base::{Caller, SignalTopic};
use muster_engine::registry::Catalogue;

const MAX_CALLER_BYTES: usize = 1024;

pub(super) fn check_may_send(who: &Principal, topic: &SignalTopic) -> Result<(), ServiceError> {
    if who.is_operator() || who.grant.may_signal.contains(topic) {
        return Ok(());
    }
    Err(ErrorCode::Forbidden.because(format!(
        "`{}` may not send the signal `{topic}`; `muster keys create NAME --may-signal {topic}` \
         makes a key that may",
        who.caller
    )))
}

impl SignalOps<'_> {
    /// The caller whose tasks a signal is for, given the one that its sender has `named`. `None`
    /// stands for the local operator, schedules and anonymous callers, while there are no others.
    pub(super) async fn recipient(
        self,
        who: &Principal,
        named: Option<String>,
    ) -> Result<Option<Caller>, ServiceError> {
        let named = named.map(Caller::from);
        let caller = match (&who.grant.signal_for, named) {
            (Some(bound), Some(named)) if named != *bound => {
                return Err(ErrorCode::Forbidden.because(format!(
                    "the key `{}` sends signals only for `{bound}`; leave out `for`",
                    who.caller
                )));
            }
            (Some(bound), _) => bound.clone(),
            (None, Some(named)) => named,
            (None, None) if self.service.auth().must_authenticate() => {
                return Err(ErrorCode::Invalid.because(
                    "callers authenticate here, so a signal must say whose tasks it is for; give \
                     `--for CALLER`, or `for=CALLER` in the URL. Use `--for operator` for the \
                     tasks of `muster run`, and `--for muster` for those of schedules",
                ));
            }
            (None, None) => return Ok(None),
        };
        let is_unknown = |catalogue: &Catalogue| !can_have_tasks(&caller, catalogue);
        let catalogue = self.service.catalogue().refreshed_if(is_unknown).await?;
        if is_unknown(&catalogue) {
            return Err(ErrorCode::Invalid.because(format!(
                "`{caller:.100}` is no caller that has tasks; name the key that starts them, an \
                 issuer's subject as ISSUER#SUBJECT, `--for operator` for the tasks of \
                 `muster run`, or `--for muster` for those of schedules"
            )));
        }
        Ok(Some(caller))
    }
}

/// Any subject may, since only its issuer knows which there are.
fn can_have_tasks(caller: &Caller, catalogue: &Catalogue) -> bool {
    match caller {
        Caller::Operator | Caller::Anonymous | Caller::Muster => true,
        Caller::Key(name) => {
            let issued = catalogue.keys.get(name);
            issued.is_some_and(|issued| !issued.key.grant.only_signals())
        }
        Caller::Subject(name) => name.contains('#') && name.len() <= MAX_CALLER_BYTES,
    }
}
