//! Runs an HTTP/2 connection's requests. A request that never waits runs on the connection's own task. It then
//! costs no wake-up, and its reply shares a packet with others.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use fairness::ConnectionShare;

#[derive(Clone)]
pub struct Eager(pub Arc<ConnectionShare>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Eager {
    fn execute(&self, request: F) {
        let mut request = Box::pin(request);
        // A task is polled once as it starts, and so learns its real waker.
        if request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            let share = self.0.clone();
            tokio::spawn(async move { share.run_task(request).await });
        }
    }
}

/// Goes to the back of the executor's queue. On HTTP/2 that is in a task of its own, so that what follows holds up no
/// other request of the connection.
pub async fn requeue() {
    let mut has_left = false;
    let once = |context: &mut Context<'_>| {
        if std::mem::replace(&mut has_left, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(once).await;
}
