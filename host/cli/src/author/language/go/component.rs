//! Makes the module that Go has linked into a component.

use anyhow::{Context, Result, bail};
use wasm_encoder::{ConstExpr, DataSection, Module, RawSection};
use wasmparser::{Data, DataKind, DataSectionReader, Operator, Parser, Payload, Validator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::author::language::WIT;

/// An empty custom section, at the end of each component that is made here.
const MARK: &[u8] = b"\x00\x12\x11wasm-apiserver:go";

const UNKNOWN_DATA: &str = "this Go lays out its data in a way that is new: upgrade wasm-apiserver";

/// Go writes up to 100,000 data segments, which is all that a module may have. A snapshot keeps their places and adds its
/// own, so they are made one first.
fn with_one_segment(module: &[u8]) -> Result<Vec<u8>> {
    let mut rewritten = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        if let Payload::DataSection(segments) = payload {
            rewritten.section(DataSection::new().active(0, &ConstExpr::i32_const(0), memory_image(segments)?));
        } else if let Some((id, range)) = payload.as_section() {
            rewritten.section(&RawSection { id, data: &module[range] });
        }
    }
    Ok(rewritten.finish())
}

fn memory_image(segments: DataSectionReader<'_>) -> Result<Vec<u8>> {
    let mut image = Vec::new();
    for segment in segments {
        let Data { kind: DataKind::Active { offset_expr, .. }, data, .. } = segment? else { bail!(UNKNOWN_DATA) };
        let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else { bail!(UNKNOWN_DATA) };
        let start = value.cast_unsigned() as usize;
        image.resize(image.len().max(start + data.len()), 0);
        image[start..][..data.len()].copy_from_slice(data);
    }
    Ok(image)
}

pub fn encode(module: &[u8]) -> Result<Vec<u8>> {
    let mut module = with_one_segment(module)?;
    let mut resolve = Resolve::default();
    resolve.push_source("plugin.wit", WIT)?;
    let package = resolve.push_source("world.wit", include_str!("world.wit"))?;
    let mut adapter = wat::parse_str(include_str!("adapter.wat"))?;
    for (wasm, world) in [(&mut module, "module"), (&mut adapter, "adapter")] {
        embed_component_metadata(wasm, &resolve, resolve.select_world(&[package], Some(world))?, StringEncoding::UTF8)?;
    }
    let encoded = ComponentEncoder::default()
        .module(&module)
        .and_then(|encoder| encoder.adapter("wasi_snapshot_preview1", &adapter)?.encode());
    encoded.context("the module cannot be made into a component")
}

/// Marks a snapshot, and checks all of it but its functions, which have already been compiled.
pub fn finish(component: &mut Vec<u8>) -> Result<()> {
    component.extend(MARK);
    let mut validator = Validator::new();
    let checked = Parser::new(0).parse_all(component).try_for_each(|payload| validator.payload(&payload?).map(drop));
    checked.context("the snapshot is not a valid component")
}

pub fn is_marked(component: &[u8]) -> bool {
    component.ends_with(MARK)
}
