//! No eviction fails a Job.

use super::{Judge, Promise, Subject, horizon};
use crate::{
    Kind, Object, Objects, Write,
    control::jobs::action_on,
    manifest::{JOB_TRACKING, SAFE_TO_EVICT},
};

fn job_of<'a>(objects: &'a Objects, pod: &Object) -> Option<&'a Object> {
    let is_jobs = pod.owner_kind() == "Job";
    is_jobs.then(|| objects.get(&Kind::JOB, pod.namespace(), pod.owner_name()))?
}

/// Whether the pod has ended in a way that its Job is yet to count as a failure.
fn is_uncounted_failure(job: &Object, pod: &Object) -> bool {
    pod.has_finalizer(JOB_TRACKING)
        && !pod.is_active()
        && pod.phase() != "Succeeded"
        && action_on(job, pod) != "Ignore"
}

impl Judge {
    pub(super) fn note_jobs(&mut self, write: &Write) {
        let object = &write.object;
        if write.kind == Kind::JOB && write.is_gone {
            self.job_failures.forget(object);
        } else if let Some(job) = job_of(&self.objects, object)
            && write.before.as_ref().is_some_and(Object::is_active)
            && is_uncounted_failure(job, object)
        {
            self.job_failures.note(job, write, false);
        }
    }

    pub(super) fn check_job(&mut self, eviction: &Write) {
        let pod = &eviction.object;
        let Some(job) = job_of(&self.objects, pod) else {
            return;
        };
        let is_exempt = !is_uncounted_failure(job, pod)
            || pod.annotation(SAFE_TO_EVICT) == Some("true")
            || self.has_failed_host(pod)
            || self.was_forced_out(pod, horizon(eviction))
            || job.holds("FailureTarget")
            || self.is_touched(Subject::Pod(pod.uid().into()), horizon(eviction))
            || self.is_touched(Subject::Job(job.uid().into()), horizon(eviction));
        if is_exempt {
            return;
        }
        let pods = self.objects.owned_by(&Kind::POD, job);
        let uncounted = pods.filter(|x| is_uncounted_failure(job, x)).count() as u64;
        let counted = job["status"]["failed"].as_u64().unwrap_or(0);
        let unseen = self.job_failures.unseen_by(job, eviction) as u64;
        let failures = counted.saturating_add(uncounted).saturating_sub(unseen);
        let limit = job["spec"]["backoffLimit"].as_u64();
        if limit.is_some_and(|x| failures > x) || action_on(job, pod) == "FailJob" {
            let message = format!(
                "pod {} was evicted, which fails Job {}",
                pod.name(),
                job.name()
            );
            self.report(Promise::WorkloadsStayUp, message);
        }
    }
}
