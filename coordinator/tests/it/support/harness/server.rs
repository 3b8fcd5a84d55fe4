//! A running `muster serve`, and calls to it.

use super::json::{message, result_or_error, rpc_request, without_waiting};
use super::network::{HTTP, call, fetch, post};
use super::process::Process;
use serde_json::Value;

/// A running `muster serve`. Dropping this kills it, as `kill -9` does.
pub(crate) struct Server {
    /// Its origin, with no trailing slash.
    pub url: String,
    pub process: Process,
}

impl Server {
    /// Waits until a process that runs `muster serve --json` is listening.
    pub(crate) fn from_process(mut process: Process) -> Self {
        let url = process.first_line()["url"].as_str().unwrap().to_owned();
        Self { url, process }
    }

    /// The URL of its A2A endpoint.
    pub(crate) fn a2a_url(&self) -> String {
        format!("{}/a2a", self.url)
    }

    /// Makes an anonymous A2A call, and returns its result or else its error.
    pub(crate) fn call(&self, method: &str, params: Value) -> Value {
        call(&self.a2a_url(), method, params)
    }

    /// Makes an A2A call with a bearer token. Returns the HTTP status, and the call's result or
    /// else its error.
    pub(crate) fn call_as(&self, token: &str, method: &str, params: Value) -> (u16, Value) {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", bearer.as_str())];
        let (status, body) = post(&self.a2a_url(), &headers, rpc_request(method, params));
        (status, result_or_error(&body))
    }

    /// Starts a new task of the server's only plan, and returns its id without waiting for it.
    pub(crate) fn start_task(&self, input: Value) -> Value {
        let message_id = uuid::Uuid::new_v4().to_string();
        let params = without_waiting(message(&message_id, input));
        self.call("SendMessage", params)["task"]["id"].take()
    }

    /// Sends any HTTP request, and returns the response's status and body.
    pub(crate) fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> (u16, String) {
        let url = format!("{}{path}", self.url);
        let request = HTTP.request(method.parse().unwrap(), url).body(body);
        fetch(request, headers).unwrap()
    }

    /// Sends a GET request, and returns the response's status and body.
    pub(crate) fn get(&self, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
        fetch(HTTP.get(format!("{}{path}", self.url)), headers).unwrap()
    }

    /// Sends an anonymous GET request, and returns the response's status.
    pub(crate) fn get_status(&self, path: &str) -> u16 {
        let (status, _) = self.get(path, &[]);
        status
    }

    /// Sends an anonymous GET request, and returns the response's body, whatever its status.
    pub(crate) fn get_body(&self, path: &str) -> String {
        let (_, body) = self.get(path, &[]);
        body
    }

    /// Reads from the operator API, and asserts that it succeeds. `path` follows `/api/v1`.
    #[track_caller]
    pub(crate) fn read_api(&self, token: &str, path: &str) -> Value {
        let bearer = format!("Bearer {token}");
        let (status, body) = self.get(&format!("/api/v1{path}"), &[("authorization", &bearer)]);
        assert_eq!(status, 200, "{body}");
        body.parse().unwrap()
    }

    /// All of its metrics, in the Prometheus text format.
    pub(crate) fn metrics_text(&self, token: &str) -> String {
        let bearer = format!("Bearer {token}");
        let (_, text) = self.get("/metrics", &[("authorization", &bearer)]);
        text
    }

    /// The value of one metric, summed over all of its labels.
    pub(crate) fn metric(&self, token: &str, name: &str) -> f64 {
        // A sample is `NAME VALUE` or `NAME{LABELS} VALUE`.
        self.metrics_text(token)
            .lines()
            .filter(|line| line.split([' ', '{']).next() == Some(name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}
