//! Content negotiation.

use crate::{Result, Status};

pub const JSON: &str = "application/json";
pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
pub const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
pub const YAML: &str = "application/yaml";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// A `Content-Type` without its parameters.
pub fn essence(content_type: &str) -> &str {
    content_type.split(';').next().unwrap_or_default().trim()
}

pub fn unsupported(accepted: &[&str]) -> Status {
    let prefix = "the body of the request was in an unknown format - accepted media types include";
    Status::new(415, format!("{prefix}: {}", accepted.join(", ")))
}

/// One entry of an `Accept` header.
#[derive(Clone, Copy)]
pub struct Offer<'a>(&'a str);

impl<'a> Offer<'a> {
    pub fn media_type(self) -> &'a str {
        essence(self.0)
    }

    pub fn parameter(self, name: &str) -> &'a str {
        let mut pairs = self.0.split(';').skip(1).filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim())
    }

    pub fn takes_json(self) -> bool {
        matches!(self.media_type(), JSON | "*/*" | "application/*" | "")
    }
}

/// The entries of an `Accept` header, most wanted first.
pub fn offers(accept: &str) -> Vec<Offer<'_>> {
    let mut offers: Vec<Offer<'_>> = accept.split(',').take(32).map(Offer).collect();
    let quality = |offer: &Offer<'_>| offer.parameter("q").parse::<f32>().unwrap_or(1.0);
    let is_wildcard = |offer: &Offer<'_>| offer.media_type().ends_with('*');
    offers.sort_by(|a, b| quality(b).total_cmp(&quality(a)).then(is_wildcard(a).cmp(&is_wildcard(b))));
    offers
}

/// What a client wants in place of whole objects.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Projection {
    #[default]
    Whole,
    Table,
    Metadata,
    MetadataList,
}

/// How a reply is to be written.
#[derive(Debug, Clone, Copy, Default)]
pub struct Format {
    pub yaml: bool,
    pub projection: Projection,
    /// The `apiVersion` of a projection.
    pub meta_version: &'static str,
}

impl Format {
    pub fn negotiate(accept: &str) -> Result<Self> {
        if matches!(accept, "" | "*/*" | JSON) {
            return Ok(Self::default());
        }
        let refusal = || Status::new(406, format!("only the following media types are accepted: {JSON}, {YAML}"));
        offers(accept).into_iter().find_map(Self::from_offer).ok_or_else(refusal)
    }

    fn from_offer(offer: Offer<'_>) -> Option<Self> {
        let yaml = offer.media_type() == YAML;
        if !yaml && !offer.takes_json() {
            return None;
        }
        let projection = match offer.parameter("as") {
            "" => return Some(Self { yaml, ..Self::default() }),
            "Table" => Projection::Table,
            "PartialObjectMetadata" => Projection::Metadata,
            "PartialObjectMetadataList" => Projection::MetadataList,
            _ => return None,
        };
        let meta_version = match (offer.parameter("g"), offer.parameter("v")) {
            ("meta.k8s.io", "v1") => "meta.k8s.io/v1",
            ("meta.k8s.io", "v1beta1") => "meta.k8s.io/v1beta1",
            _ => return None,
        };
        Some(Self { yaml, projection, meta_version })
    }
}
