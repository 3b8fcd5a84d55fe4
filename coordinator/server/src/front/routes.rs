//! A router that keeps a list of its routes.
//!
//! Every route must be added through [`Routes`], and a test checks that no other file adds one. The
//! list is served at `/api/v1/routes`, and the OpenAPI document is made from it. The access tests
//! read it too, so a route cannot be added without a test of who may call it.

use super::Front;
use super::api::openapi::{DescribeHandler, OperationDoc};
use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, any, on};
use schemars::JsonSchema;
use serde::Serialize;
use std::sync::Arc;

/// Stands for the method of an A2A endpoint in the list, since such an endpoint takes any method.
const A2A_METHOD: &str = "A2A";

#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Route")]
pub(super) struct RouteEntry {
    pub method: String,
    pub path: String,
    /// Set only for a route of the operator API.
    #[serde(skip)]
    pub doc: Option<OperationDoc>,
}

#[derive(Default)]
pub(super) struct Routes {
    pub router: Router<Arc<Front>>,
    pub list: Vec<RouteEntry>,
}

impl Routes {
    pub(super) fn get<T: 'static>(self, path: &str, handler: impl Handler<T, Arc<Front>>) -> Self {
        self.add(Method::GET, path, None, handler)
    }

    pub(super) fn post<T: 'static>(self, path: &str, handler: impl Handler<T, Arc<Front>>) -> Self {
        self.add(Method::POST, path, None, handler)
    }

    pub(super) fn delete<T: 'static>(
        self,
        path: &str,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.add(Method::DELETE, path, None, handler)
    }

    /// Adds a route of the operator API. The types of its handler's arguments and result describe
    /// it in the OpenAPI document.
    pub(super) fn operation<T: 'static, Arguments, H>(
        self,
        method: Method,
        path: &str,
        summary: &'static str,
        handler: H,
    ) -> Self
    where
        H: Handler<T, Arc<Front>> + DescribeHandler<Arguments>,
    {
        let doc = OperationDoc {
            summary,
            describe: H::describe,
        };
        self.add(method, path, Some(doc), handler)
    }

    fn add<T: 'static>(
        mut self,
        method: Method,
        path: &str,
        doc: Option<OperationDoc>,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.list.push(RouteEntry {
            method: method.to_string(),
            path: path.into(),
            doc,
        });
        let filter = MethodFilter::try_from(method).expect("only the usual methods are routed");
        self.router = self.router.route(path, on(filter, handler));
        self
    }

    /// Adds an A2A endpoint, which takes every request at `path` and beneath it.
    pub(super) fn agent<T: 'static>(
        mut self,
        path: &str,
        front: &Arc<Front>,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.list.push(RouteEntry {
            method: A2A_METHOD.into(),
            path: path.into(),
            doc: None,
        });
        let endpoint = any(handler).with_state(Arc::clone(front));
        self.router = self.router.nest_service(path, endpoint);
        self
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.list.extend(other.list);
        self.router = self.router.merge(other.router);
        self
    }

    pub(super) fn nest(mut self, prefix: &str, inner: Self) -> Self {
        for mut entry in inner.list {
            entry.path.insert_str(0, prefix);
            self.list.push(entry);
        }
        self.router = self.router.nest(prefix, inner.router);
        self
    }

    /// Adds middleware or a fallback to the routes so far. `change` must not add a route.
    pub(super) fn wrap(
        mut self,
        change: impl FnOnce(Router<Arc<Front>>) -> Router<Arc<Front>>,
    ) -> Self {
        self.router = change(self.router);
        self
    }
}
