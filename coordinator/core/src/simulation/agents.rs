//! Modelled agents, and the calls that are open to them. They tell the machine what a connector would.

use super::director::{Conduct, Director, End, Truth};
use super::world::{Happening, World};
use crate::machine::{Answer, Asked, AttemptId, Effect, Finish, Observation, Obstacle, SEARCH};
use crate::plan::test_file::{Fault, OnCancel};
use a2a_types::{Artifact, Message, Part, TaskId, TaskState, TaskStatus};
use muster_base::{AgentName, Moment};
use std::time::Duration;

const POLL: Duration = Duration::from_secs(2);

/// A task at an agent.
pub(super) struct Remote {
    pub attempt: AttemptId,
    /// The message that began it, and then the replies.
    pub messages: Vec<Message>,
    /// `None` while it works.
    pub end: Option<End>,
    /// When it began, and when it came to be as it is.
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "the simulator's checkers read it")
    )]
    pub began: Moment,
    pub since: Moment,
    on_cancel: OnCancel,
}

/// A message that left the coordinator.
pub(super) struct Sent {
    pub attempt: AttemptId,
    pub agent: AgentName,
    pub place: String,
    pub message: Message,
    /// How many events were on disk when it left.
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "the simulator's checkers read it")
    )]
    pub stored: usize,
    has_arrived: bool,
    /// An outage kept it from its agent.
    pub met_outage: bool,
    /// Set if that was a hang: when the hang ended.
    pub hangs_until: Option<Moment>,
}

/// One connector's job.
pub(super) struct Line {
    pub attempt: AttemptId,
    pub is_open: bool,
    pub wants: Wants,
    agent: AgentName,
    /// What one line reports stays in order.
    pub free_at: Moment,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wants {
    Nothing,
    AnyTask,
    /// It has this task's send open, and has not been told its id.
    Name(RemoteNo),
    News(RemoteNo),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct RemoteNo(pub usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineNo(pub usize);

/// What is due at an agent.
pub(super) enum Cue {
    /// The position of a message in [`World::sent`].
    Message(LineNo, usize),
    Cancel(LineNo, RemoteNo),
    Poll(LineNo, RemoteNo),
    Name(LineNo, RemoteNo),
    /// The search has lasted long enough.
    NotFound(LineNo),
    End(RemoteNo, End),
}

impl RemoteNo {
    pub(super) fn id(self) -> TaskId {
        format!("remote-{}", self.0).into()
    }

    pub(super) fn of(id: &TaskId) -> Self {
        Self(
            id.as_str()
                .trim_start_matches("remote-")
                .parse()
                .expect("the world gave this id"),
        )
    }
}

impl<'a> Truth<'a> {
    pub(super) fn of(attempt: AttemptId, remotes: &'a [Remote], sent: &[Sent]) -> Self {
        match remotes.iter().find(|remote| remote.attempt == attempt) {
            Some(remote) => Self::Began(remote),
            None if sent
                .iter()
                .any(|sent| sent.attempt == attempt && !sent.has_arrived) =>
            {
                Self::OnItsWay
            }
            None => Self::NeverBegan,
        }
    }
}

impl Remote {
    pub(super) fn is_running(&self) -> bool {
        matches!(self.end, None | Some(End::Ask(_)))
    }

    fn news(&self, number: RemoteNo) -> Observation {
        let finish = match self.end.clone() {
            None => return Observation::Working,
            Some(End::Forget) => return Observation::Missing,
            Some(End::Ask(words)) => {
                let message = Message {
                    parts: vec![Part::text(words)],
                    ..Message::default()
                };
                let (state, timestamp) = (TaskState::InputRequired, Some(self.since.timestamp()));
                let message_id = format!("question-{}", self.messages.len()).into();
                let status = TaskStatus {
                    state,
                    message: Some(Message {
                        message_id,
                        ..message
                    }),
                    timestamp,
                };
                return Observation::Asked(
                    Asked {
                        status,
                        context: None,
                        artifacts: Vec::new(),
                        stamps: Vec::new(),
                    }
                    .into(),
                );
            }
            Some(End::Answer(part)) => {
                let artifacts = vec![Artifact::named("result", vec![part])];
                Finish::Completed(Box::new(Answer {
                    artifacts,
                    ..Answer::default()
                }))
            }
            Some(End::Fail(why)) => Finish::Failed(why),
            Some(End::Canceled) => Finish::Canceled,
        };
        Observation::Finished(Some(number.id()), finish)
    }
}

impl<D: Director> World<'_, D> {
    pub(super) fn open_line(&mut self, attempt: AttemptId, errand: Effect) -> LineNo {
        let (line, child) = (LineNo(self.lines.len()), self.state.child(attempt.child));
        let (agent, place) = (child.agent.clone(), self.state.place_of(child).to_string());
        self.lines.push(Line {
            attempt,
            is_open: true,
            wants: Wants::Nothing,
            agent: agent.clone(),
            free_at: self.now,
        });
        if !matches!(errand, Effect::Send(_)) && self.outages.unreachable_until(&agent).is_some() {
            self.fall_silent(line);
        }
        let lag = self.director.lag();
        match errand {
            Effect::Send(outgoing) => {
                self.cue(lag, Cue::Message(line, self.sent.len()));
                self.sent.push(Sent {
                    attempt,
                    agent,
                    place,
                    message: outgoing.message,
                    stored: self.ledger.len(),
                    has_arrived: false,
                    met_outage: false,
                    hangs_until: None,
                });
            }
            Effect::Seek(Some(_)) if self.director.can_list(&agent) => {
                self.lines[line.0].wants = Wants::AnyTask;
                let is_its = |remote: &Remote| remote.attempt == attempt;
                self.remotes
                    .iter()
                    .position(is_its)
                    .into_iter()
                    .for_each(|found| self.show(line, RemoteNo(found)));
                if self.lines[line.0].wants == Wants::AnyTask {
                    self.tell(line, Observation::Silent(None));
                    if self.director.names_tasks_early(&agent) {
                        self.cue(SEARCH, Cue::NotFound(line));
                    }
                }
            }
            Effect::Seek(_) => self.tell(
                line,
                Observation::CannotSeek("the agent cannot list its tasks".into()),
            ),
            Effect::Follow(id) => self.cue(lag, Cue::Poll(line, RemoteNo::of(&id))),
            Effect::Stop(id) => {
                self.cancels.insert(line, RemoteNo::of(&id));
                self.cue(lag, Cue::Cancel(line, RemoteNo::of(&id)));
            }
        }
        line
    }

    pub(super) fn act(&mut self, cue: Cue) -> Result<(), String> {
        match cue {
            Cue::Message(line, sent) => return self.receive(line, sent),
            Cue::Poll(line, _) if !self.lines[line.0].is_open => {}
            Cue::Poll(line, _) | Cue::Cancel(line, _) | Cue::NotFound(line)
                if let Some(until) = self.outages.unreachable_until(&self.lines[line.0].agent) =>
            {
                self.cue(until.since(self.now) + POLL, cue)
            }
            Cue::NotFound(line) if self.lines[line.0].wants == Wants::AnyTask => {
                self.tell(line, Observation::NotFound)
            }
            Cue::NotFound(_) => {}
            Cue::Poll(line, number) => self.report(line, number),
            Cue::Name(line, number) if self.lines[line.0].wants == Wants::Name(number) => {
                self.tell(line, Observation::Acknowledged(number.id()));
                self.report(line, number);
            }
            Cue::Name(..) => {}
            Cue::Cancel(line, number) => {
                match self.remotes[number.0].on_cancel {
                    _ if !self.remotes[number.0].is_running() => {}
                    OnCancel::Stop => self.end(number, End::Canceled),
                    OnCancel::Refuse => self.tell(
                        line,
                        Observation::CancelRefused("the agent refuses to cancel".into()),
                    ),
                    OnCancel::Ignore => self.tell(line, Observation::CancelTaken),
                }
                self.report(line, number);
            }
            Cue::End(number, end) if self.remotes[number.0].is_running() => self.end(number, end),
            Cue::End(..) => {}
        }
        Ok(())
    }

    fn receive(&mut self, line: LineNo, sent: usize) -> Result<(), String> {
        self.sent[sent].has_arrived = true;
        if self.meets_outage(line, sent) {
            self.sent[sent].met_outage = true;
            return Ok(());
        }
        let Sent {
            attempt,
            agent,
            place,
            message,
            ..
        } = &self.sent[sent];
        let (attempt, asker) = (*attempt, message.task_id.as_ref().map(RemoteNo::of));
        let has_it = |remote: &Remote| {
            remote
                .messages
                .iter()
                .any(|old| old.message_id == message.message_id)
        };
        let same = self
            .director
            .manner(agent)
            .dedupes
            .then(|| self.remotes.iter().position(has_it))
            .flatten();
        if let Some(number) = same.map(RemoteNo) {
            self.tell(
                line,
                if asker.is_some() {
                    Observation::ReplyTaken
                } else {
                    Observation::Acknowledged(number.id())
                },
            );
            self.report(line, number);
            return Ok(());
        } else if asker.is_some_and(|asker| !matches!(self.remotes[asker.0].end, Some(End::Ask(_))))
        {
            self.tell(
                line,
                Observation::Refused("the task has no open question".into()),
            );
            return Ok(());
        }
        let Conduct {
            fault,
            after,
            names_after,
            end,
            on_cancel,
        } = self.director.conduct(agent, place, message)?;
        let message = message.clone();
        let lost = || Observation::InDoubt("the connection closed with no reply".into());
        let turned_away = match fault {
            Some(Fault::Unreachable) => Some(Observation::NotStarted {
                detail: "cannot connect".into(),
                obstacle: Obstacle::Unreachable,
            }),
            Some(Fault::Refuse) => {
                Some(Observation::Refused("the agent refused the request".into()))
            }
            Some(Fault::Throw) => {
                Some(Observation::Threw("the agent had an internal error".into()))
            }
            Some(Fault::LoseRequest) => Some(lost()),
            _ => None,
        };
        if let Some(observation) = turned_away {
            self.lines[line.0].free_at = self.now + after;
            self.tell(line, observation);
            return Ok(());
        }

        let number = asker.unwrap_or(RemoteNo(self.remotes.len()));
        if asker.is_none() {
            self.remotes.push(Remote {
                attempt,
                messages: Vec::new(),
                end: None,
                began: self.now,
                since: self.now,
                on_cancel,
            });
        }
        let remote = &mut self.remotes[number.0];
        remote.messages.push(message);
        (remote.end, remote.on_cancel) = (None, on_cancel);
        match asker {
            _ if fault == Some(Fault::LoseReply) => self.tell(line, lost()),
            Some(_) => {
                self.tell(line, Observation::ReplyTaken);
                self.lines[line.0].wants = Wants::News(number);
            }
            None => {
                self.lines[line.0].wants = Wants::Name(number);
                self.cue(names_after, Cue::Name(line, number));
            }
        }
        for other in self.lines_of(attempt) {
            match self.lines[other.0].wants {
                Wants::AnyTask => self.show(other, number),
                Wants::News(_) if other.0 != line.0 => self.report(other, number),
                _ => {}
            }
        }
        end.or((fault == Some(Fault::Forget)).then_some(End::Forget))
            .into_iter()
            .for_each(|end| self.cue(after, Cue::End(number, end)));
        Ok(())
    }

    pub(super) fn end(&mut self, number: RemoteNo, end: End) {
        let remote = &mut self.remotes[number.0];
        (remote.end, remote.since) = (Some(end), self.now);
        let has_answer = !remote.is_running() && remote.end != Some(End::Forget);
        for line in self.lines_of(self.remotes[number.0].attempt) {
            let wants = self.lines[line.0].wants;
            if wants == Wants::Name(number) && !has_answer {
                self.tell(line, Observation::Acknowledged(number.id()));
            }
            if [Wants::Name(number), Wants::News(number)].contains(&wants) {
                self.report(line, number);
            } else if wants == Wants::AnyTask {
                self.show(line, number);
            }
        }
    }

    /// A search finds the task, if its agent lists it.
    fn show(&mut self, line: LineNo, number: RemoteNo) {
        let remote = &self.remotes[number.0];
        let is_unnamed =
            remote.end.is_none() && !self.director.names_tasks_early(&self.lines[line.0].agent);
        if is_unnamed || remote.end == Some(End::Forget) {
            return;
        }
        let found = if remote.is_running() {
            Observation::Acknowledged(number.id())
        } else {
            remote.news(number)
        };
        self.lines[line.0].wants = Wants::Nothing;
        self.tell(line, found);
    }

    /// Says how the task stands, and goes on to follow it.
    fn report(&mut self, line: LineNo, number: RemoteNo) {
        let news = self.remotes[number.0].news(number);
        if matches!(news, Observation::Missing) {
            self.cue(POLL, Cue::Poll(line, number));
        }
        if self.director.repeats() {
            self.tell(line, news.clone());
        }
        self.lines[line.0].wants = Wants::News(number);
        self.tell(line, news);
    }

    /// What the agent says is heard only once it can be reached.
    pub(super) fn tell(&mut self, number: LineNo, observation: Observation) {
        let line = &mut self.lines[number.0];
        line.free_at = self
            .outages
            .unreachable_until(&line.agent)
            .map_or(line.free_at, |until| until.max(line.free_at));
        self.tell_now(number, observation);
    }

    pub(super) fn tell_now(&mut self, number: LineNo, observation: Observation) {
        let line = &mut self.lines[number.0];
        line.free_at = line.free_at.max(self.now + self.director.lag());
        let wait = line.free_at.since(self.now);
        self.schedule(wait, Happening::Hear(number, observation));
    }

    fn cue(&mut self, wait: Duration, cue: Cue) {
        self.schedule(wait, Happening::Agent(cue));
    }
}
