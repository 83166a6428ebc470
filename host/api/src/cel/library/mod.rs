//! Operators and functions. Each module answers the calls that it knows, and passes on the rest.

mod convert;
mod lists;
mod network;
mod operators;
mod quantity;
mod strings;
mod times;

pub use lists::sorted;
pub use quantity::Quantity;

use super::{Budget, Failure, Outcome, Ty, Val, no_overload};

/// None if the call is not one of this module's.
type Answer<'a> = Result<Option<Val<'a>>, Failure>;

const RETURN_BOOL: &str = "bool contains startsWith endsWith matches isSorted sets.contains sets.equivalent sets.intersects hasValue \
    isURL isIP isCIDR ip.isCanonical isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast containsIP \
    containsCIDR isQuantity isInteger isGreaterThan isLessThan isSemver";
const RETURN_INT: &str = "int size indexOf lastIndexOf family prefixLength asInteger sign compareTo major minor patch getFullYear \
    getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds";
const RETURN_STRING: &str = "string charAt lowerAscii upperAscii replace substring trim join format strings.quote find getScheme getHost \
    getHostname getPort getEscapedPath";
const RETURN_OTHER: &str = "uint double bytes dyn type timestamp duration split findAll sum min max slice flatten distinct reverse sort \
    first last lists.range optional.of optional.ofNonZeroValue optional.none value url getQuery ip cidr masked quantity add sub \
    asApproximateFloat semver validate format.named";

/// None if there is no such function.
pub fn result_type<'a>(name: &str) -> Option<Ty<'a>> {
    let tables = [(RETURN_BOOL, Ty::Bool), (RETURN_INT, Ty::Int), (RETURN_STRING, Ty::String), (RETURN_OTHER, Ty::Dyn)];
    let listed = tables
        .into_iter()
        .find(|(names, _)| names.split_whitespace().any(|known| known == name))
        .map(|(_, result)| result);
    listed.or_else(|| {
        name.strip_prefix("format.").filter(|format| strings::NAMED_FORMATS.contains(format)).map(|_| Ty::Dyn)
    })
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Outcome<'a> {
    if let Some(value) = operators::call(name, arguments, budget)? {
        return Ok(value);
    }
    // Every function from here on reads its text arguments through.
    for argument in arguments {
        match argument {
            Val::String(text) => budget.charge_text(text.len())?,
            Val::Bytes(bytes) => budget.charge_text(bytes.len())?,
            _ => {}
        }
    }
    for module in [strings::call, lists::call, convert::call, times::call, network::call, quantity::call] {
        if let Some(value) = module(name, arguments, budget)? {
            return Ok(value);
        }
    }
    no_overload()
}
