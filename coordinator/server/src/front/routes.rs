//! The one way to add a route, so that every route is on a list that can be asked for, and tested against.

use super::Front;
use super::openapi::{Operation, Typed};
use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, any, on};
use serde::Serialize;
use std::sync::Arc;

#[derive(Clone, Serialize, schemars::JsonSchema)]
pub(super) struct Route {
    pub method: String,
    pub path: String,
    /// Set for the operator API.
    #[serde(skip)]
    pub operation: Option<Operation>,
}

#[derive(Default)]
pub(super) struct Routes {
    pub router: Router<Arc<Front>>,
    pub list: Vec<Route>,
}

impl Routes {
    fn add<T: 'static>(
        mut self,
        method: Method,
        path: &str,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.list.push(Route {
            method: method.to_string(),
            path: path.into(),
            operation: None,
        });
        let filter = MethodFilter::try_from(method).expect("only the usual methods are routed");
        Self {
            router: self.router.route(path, on(filter, handler)),
            ..self
        }
    }

    pub(super) fn get<T: 'static>(self, path: &str, handler: impl Handler<T, Arc<Front>>) -> Self {
        self.add(Method::GET, path, handler)
    }

    pub(super) fn post<T: 'static>(self, path: &str, handler: impl Handler<T, Arc<Front>>) -> Self {
        self.add(Method::POST, path, handler)
    }

    pub(super) fn delete<T: 'static>(
        self,
        path: &str,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.add(Method::DELETE, path, handler)
    }

    /// A route of the operator API. Its handler's types describe it in the OpenAPI document.
    pub(super) fn operation<T: 'static, Takes, H>(
        self,
        method: Method,
        path: &str,
        summary: &'static str,
        handler: H,
    ) -> Self
    where
        H: Handler<T, Arc<Front>> + Typed<Takes>,
    {
        let mut routes = self.add(method, path, handler);
        routes.list.last_mut().into_iter().for_each(|route| {
            route.operation = Some(Operation {
                summary,
                describe: H::describe,
            })
        });
        routes
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        self.list.extend(other.list);
        Self {
            router: self.router.merge(other.router),
            ..self
        }
    }

    /// An A2A endpoint, which takes everything at the path and beneath it.
    pub(super) fn agent<T: 'static>(
        mut self,
        path: &str,
        front: &Arc<Front>,
        handler: impl Handler<T, Arc<Front>>,
    ) -> Self {
        self.list.push(Route {
            method: "A2A".into(),
            path: path.into(),
            operation: None,
        });
        Self {
            router: self
                .router
                .nest_service(path, any(handler).with_state(Arc::clone(front))),
            ..self
        }
    }

    pub(super) fn nest(mut self, prefix: &str, inner: Self) -> Self {
        self.list.extend(inner.list.into_iter().map(|route| Route {
            path: format!("{prefix}{}", route.path),
            ..route
        }));
        Self {
            router: self.router.nest(prefix, inner.router),
            ..self
        }
    }

    /// Puts a guard or a fallback around the routes so far.
    pub(super) fn wrap(
        self,
        change: impl FnOnce(Router<Arc<Front>>) -> Router<Arc<Front>>,
    ) -> Self {
        Self {
            router: change(self.router),
            ..self
        }
    }
}
