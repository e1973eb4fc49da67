//! Turns an HTTP request into a read, a write or a watch.

use std::collections::BTreeMap;

use http::{Method, header::CONTENT_TYPE, request::Parts};
use serde_json::{Value, json};

use super::{
    discovery,
    verbs::{self, Refusal},
};
use crate::{
    Kind, Object, Objects,
    labels::LabelIndex,
    object::merged,
    selector::{self, selects},
    store::{Store, is_scalable},
};

/// How many paged lists may be open at once.
const OPEN_LISTS: usize = 64;

pub enum Reply {
    Json(String),
    Watch(Query),
}

type Field = fn(&Object) -> &str;

/// Which objects a list or a watch asks for, and how.
pub struct Query {
    pub kind: Kind,
    namespace: String,
    labels: Option<Value>,
    fields: Vec<(Field, bool, String)>,
    options: BTreeMap<String, String>,
}

impl Query {
    fn new(kind: &Kind, namespace: &str, query: &str) -> Result<Self, Refusal> {
        let options: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let option = |name| options.get(name).map_or("", String::as_str);
        let field = |term: &str| {
            let (field, value) = term.split_once('=').unwrap_or((term, ""));
            let (name, value) = (field.trim_end_matches('!'), value.trim_start_matches('='));
            let read: Field = match name {
                "metadata.name" => Object::name,
                "metadata.namespace" => Object::namespace,
                "spec.nodeName" => |x| x.node_name().unwrap_or_default(),
                "status.phase" => Object::phase,
                _ => {
                    return Err(Refusal::new(
                        400,
                        format!("field label not supported: {name}"),
                    ));
                }
            };
            Ok((read, name == field, value.to_owned()))
        };
        let fields = option("fieldSelector")
            .split_terminator(',')
            .map(field)
            .collect::<Result<_, _>>()?;
        let labels = Some(option("labelSelector"))
            .filter(|x| !x.is_empty())
            .map(selector::parse);
        Ok(Self {
            kind: kind.clone(),
            namespace: namespace.into(),
            labels,
            fields,
            options,
        })
    }

    pub fn option(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }

    pub fn matches(&self, object: &Object) -> bool {
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && (self.fields.iter()).all(|(read, equal, value)| (read(object) == value) == *equal)
            && self
                .labels
                .as_ref()
                .is_none_or(|x| selects(x, object.labels()))
    }

    /// `by_label` must be of these very objects.
    fn matching<'a>(
        &'a self,
        objects: &'a Objects,
        by_label: Option<&'a LabelIndex>,
    ) -> impl Iterator<Item = &'a Object> {
        let mut terms = self.option("fieldSelector").split(',');
        let node = terms.find_map(|term| term.strip_prefix("spec.nodeName="));
        let labelled = || by_label?.candidates(self.labels.as_ref()?);
        let candidates: Box<dyn Iterator<Item = &Object>> = match node {
            _ if self.kind != Kind::POD => Box::new(objects.all(&self.kind)),
            Some(node) => Box::new(objects.on_node(&self.kind, node.trim_start_matches('='))),
            None if let Some(keys) = labelled() => {
                Box::new(keys.filter_map(|key| objects.by_key(&self.kind, key)))
            }
            None => Box::new(objects.all(&self.kind)),
        };
        candidates.filter(|object| self.matches(object))
    }
}

pub fn handle(store: &mut Store, request: &Parts, body: &[u8]) -> Result<Reply, Refusal> {
    let unknown = || Refusal::new(404, "the server could not find the requested resource");
    let path: Vec<&str> = request
        .uri
        .path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect();
    if let Some(known) = store.discovered.get(request.uri.path()) {
        return Ok(Reply::Json(known.clone()));
    }
    if let Some(answer) = discovery::answer(store, &path).map(|x| x.to_string()) {
        store
            .discovered
            .insert(request.uri.path().into(), answer.clone());
        return Ok(Reply::Json(answer));
    }
    let (api_version, rest) = match path.as_slice() {
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return Err(unknown()),
    };
    let (namespace, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", rest),
    };
    let part = |index: usize| rest.get(index).copied().unwrap_or_default();
    let kind = store
        .routes
        .get(&(api_version, part(0).into()))
        .ok_or_else(unknown)?
        .clone();
    let (name, subresource) = (part(1), part(2));
    let body = read_body(request, body)?;
    let query = Query::new(&kind, namespace, request.uri.query().unwrap_or_default())?;
    if !query.option("dryRun").is_empty() {
        return Err(Refusal::new(400, "dryRun is not supported"));
    }
    match (&request.method, name) {
        (&Method::GET, "") if matches!(query.option("watch"), "true" | "1") => {
            return Ok(Reply::Watch(query));
        }
        (&Method::GET, "") => return list(store, &query).map(Reply::Json),
        (&Method::POST, "") => {
            return Ok(Reply::Json(
                verbs::create(store, &kind, namespace, body)?.json().into(),
            ));
        }
        _ => {}
    }
    let missing = || Refusal::new(404, format!("{} {name:?} not found", kind.plural()));
    let old = store
        .objects
        .get(&kind, namespace, name)
        .ok_or_else(missing)?
        .clone();
    let is_scale = subresource == "scale" && is_scalable(&kind);
    let way = (subresource, query.option("fieldManager"));
    let object = match (&request.method, subresource) {
        (&Method::POST, "eviction") if kind == Kind::POD => {
            verbs::evict(store, &old, &body["deleteOptions"])?;
            let status =
                json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201});
            return Ok(Reply::Json(status.to_string()));
        }
        _ if !is_scale && !matches!(subresource, "" | "status") => return Err(unknown()),
        (&Method::GET, _) => old,
        (&Method::PUT, _) => verbs::replace(store, &kind, &old, way, merged(json!({}), &body))?,
        (&Method::PATCH, _) => {
            let base = if is_scale {
                verbs::scale_of(&old)
            } else {
                old.to_value()
            };
            verbs::replace(store, &kind, &old, way, merged(base, &body))?
        }
        (&Method::DELETE, "") => verbs::delete(store, &kind, &old, &body)?,
        (method, _) => return Err(Refusal::new(405, format!("{method} is not allowed here"))),
    };
    Ok(Reply::Json(if is_scale {
        verbs::scale_of(&object).to_string()
    } else {
        object.json().into()
    }))
}

fn read_body(request: &Parts, body: &[u8]) -> Result<Value, Refusal> {
    let is_merge = request
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|media| media == "application/merge-patch+json");
    if request.method == Method::PATCH && !is_merge {
        return Err(Refusal::new(415, "only JSON merge patches are supported"));
    }
    if body.is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(body)
        .map(Value::Object)
        .map_err(|error| Refusal::new(400, error.to_string()))
}

/// One page. A `continue` token is the list's number and the count of objects sent so far.
fn list(store: &mut Store, query: &Query) -> Result<String, Refusal> {
    let token = query.option("continue").split_once('-');
    let token = token.and_then(|(list, sent)| list.parse().ok().zip(sent.parse().ok()));
    let (version, objects) = match token {
        Some((list, _)) => (store.open_lists.remove(&list))
            .ok_or_else(|| Refusal::new(410, "the continue token is too old"))?,
        None => {
            store.lists_opened += 1;
            (
                store.version,
                store.objects.only(std::slice::from_ref(&query.kind)),
            )
        }
    };
    let (list, sent) = token.unwrap_or((store.lists_opened, 0));
    let limit = query
        .option("limit")
        .parse()
        .ok()
        .filter(|limit| *limit > 0)
        .unwrap_or(usize::MAX);
    let by_label = (version == store.version).then_some(&store.pods_by_label);
    let mut rest = query.matching(&objects, by_label).skip(sent);
    let page: Vec<&str> = rest.by_ref().take(limit).map(Object::json).collect();
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if rest.next().is_some() {
        metadata["continue"] = format!("{list}-{}", sent + page.len()).into();
        store.open_lists.insert(list, (version, objects.clone()));
        if store.open_lists.len() > OPEN_LISTS {
            store.open_lists.pop_first();
        }
    }
    let (api_version, kind) = (
        json!(query.kind.api_version),
        json!(format!("{}List", query.kind.name)),
    );
    let items = page.join(",");
    Ok(format!(
        r#"{{"apiVersion":{api_version},"kind":{kind},"metadata":{metadata},"items":[{items}]}}"#
    ))
}
