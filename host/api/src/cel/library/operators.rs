use std::cmp::Ordering;

use chrono::TimeDelta;

use super::times::timestamp;
use crate::cel::Val::{self, Bool, Bytes, Double, Duration, Int, Timestamp, Uint};
use crate::cel::equality::or_if_error;
use crate::cel::{Failure, Outcome, fail, no_overload};
use crate::go::time::Time;

// Indexing has no code here, since it is evaluated as a step of a path.
definitions! { budget;
    "!_" "(bool) bool" Unit { [Bool(value)] => Bool(!value), }
    "-_" "T=double|int: (T) T" Unit {
        [Double(value)] => Double(-value),
        [Int(value)] => Int(signed(value.checked_neg())?),
    }
    "_==_" "(A A) bool" Equal { [a, b] => Bool(a.equals(b, budget)?), }
    "_!=_" "(A A) bool" Compare { [a, b] => Bool(!or_if_error(a.equals(b, budget), false)?), }
    "_<_" "T=bool|timestamp|duration: (T T) bool; T=int|uint|double: (int T) bool; T=int|uint|double: (uint T) bool;
           T=int|uint|double: (double T) bool" Unit { [a, b] => Bool(order(a, b)?.is_lt()), }
    "_<=_" "T=bool|timestamp|duration: (T T) bool; T=int|uint|double: (int T) bool; T=int|uint|double: (uint T) bool;
            T=int|uint|double: (double T) bool" Unit { [a, b] => Bool(order(a, b)?.is_le()), }
    "_>_" "T=bool|timestamp|duration: (T T) bool; T=int|uint|double: (int T) bool; T=int|uint|double: (uint T) bool;
           T=int|uint|double: (double T) bool" Unit { [a, b] => Bool(order(a, b)?.is_gt()), }
    "_>=_" "T=bool|timestamp|duration: (T T) bool; T=int|uint|double: (int T) bool; T=int|uint|double: (uint T) bool;
            T=int|uint|double: (double T) bool" Unit { [a, b] => Bool(order(a, b)?.is_ge()), }
    "_<_" "T=string|bytes: (T T) bool" Compare { [a, b] => Bool(order(a, b)?.is_lt()), }
    "_<=_" "T=string|bytes: (T T) bool" Compare { [a, b] => Bool(order(a, b)?.is_le()), }
    "_>_" "T=string|bytes: (T T) bool" Compare { [a, b] => Bool(order(a, b)?.is_gt()), }
    "_>=_" "T=string|bytes: (T T) bool" Compare { [a, b] => Bool(order(a, b)?.is_ge()), }
    "_+_" "(bytes bytes) bytes" AddText {
        [Bytes(a), Bytes(b)] => budget.allocate(a.len() + b.len()).map(|()| Bytes([&**a, &**b].concat().into()))?,
    }
    "_+_" "T=double|duration|int|uint: (T T) T; (duration timestamp) timestamp; (timestamp duration) timestamp" Unit {
        [a @ (Int(_) | Uint(_) | Double(_) | Duration(_) | Timestamp(_)), b] => add(a, b)?,
    }
    "_+_" "(list<A> list<A>) list<A>" AddLists { [a, b] if a.is_list() && b.is_list() => a.concatenate(b, budget)?, }
    "_+_" "(string string) string" AddText {
        [Val::String(a), Val::String(b)] => Val::string([&**a, &**b].concat(), budget)?,
    }
    "_-_" "T=double|duration|int|uint: (T T) T; (timestamp duration) timestamp; (timestamp timestamp) duration" Unit {
        [Int(a), Int(b)] => Int(signed(a.checked_sub(*b))?),
        [Uint(a), Uint(b)] => Uint(unsigned(a.checked_sub(*b))?),
        [Double(a), Double(b)] => Double(a - b),
        [Duration(a), Duration(b)] => Duration(signed(a.checked_sub(*b))?),
        [Timestamp(time), Duration(nanos)] => later(*time, signed(nanos.checked_neg())?)?,
        [Timestamp(a), Timestamp(b)] => Duration(signed((a.utc - b.utc).num_nanoseconds())?),
    }
    "_*_" "T=double|int|uint: (T T) T" Unit {
        [Int(a), Int(b)] => Int(signed(a.checked_mul(*b))?),
        [Uint(a), Uint(b)] => Uint(unsigned(a.checked_mul(*b))?),
        [Double(a), Double(b)] => Double(a * b),
    }
    "_/_" "T=double|int|uint: (T T) T" Unit {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail("division by zero")?,
        [Int(a), Int(b)] => Int(signed(a.checked_div(*b))?),
        [Uint(a), Uint(b)] => Uint(a / b),
        [Double(a), Double(b)] => Double(a / b),
    }
    "_%_" "T=int|uint: (T T) T" Unit {
        [Int(_), Int(0)] | [Uint(_), Uint(0)] => fail("modulus by zero")?,
        [Int(a), Int(b)] => Int(signed(a.checked_rem(*b))?),
        [Uint(a), Uint(b)] => Uint(a % b),
    }
    "@in" "(A list<A>) bool" InList { [item, list] if list.is_list() => Bool(list.contains(item, budget)?), }
    "@in" "(A map<A,B>) bool" Unit { [key, map] if map.map_len().is_some() => Bool(map.get(key, true)?.is_some()), }
    "_[_]" "(list<A> int) A; (map<A,B> A) B" Index {}
    "_[_]" "(optional<list<A>> int) optional<A>; (optional<map<A,B>> A) optional<B>" Unit {}
    "_[?_]" "(list<A> int) optional<A>; (optional<list<A>> int) optional<A>; (map<A,B> A) optional<B>;
             (optional<map<A,B>> A) optional<B>" Unit {}
    "size" "T=bytes|list<A>|map<A,B>|string: (T) int; T=bytes|list<A>|map<A,B>|string: T.() int" Unit {
        [sized] if let Some(length) = sized.len() => Val::count(length),
    }
}

pub fn signed(result: Option<i64>) -> Result<i64, Failure> {
    result.map_or_else(|| fail("integer overflow"), Ok)
}

pub fn unsigned(result: Option<u64>) -> Result<u64, Failure> {
    result.map_or_else(|| fail("unsigned integer overflow"), Ok)
}

fn order<'a>(a: &Val<'a>, b: &Val<'a>) -> Result<Ordering, Failure> {
    match a.order(b) {
        Some(order) => Ok(order),
        None if a.as_double().and(b.as_double()).is_some() => fail("NaN values cannot be ordered"),
        None => no_overload(),
    }
}

fn later<'a>(time: Time, nanos: i64) -> Outcome<'a> {
    timestamp(time.utc.checked_add_signed(TimeDelta::nanoseconds(nanos)).map(|utc| Time { utc, ..time }))
}

pub fn add<'a>(a: &Val<'a>, b: &Val<'a>) -> Outcome<'a> {
    Ok(match (a, b) {
        (Int(a), Int(b)) => Int(signed(a.checked_add(*b))?),
        (Uint(a), Uint(b)) => Uint(unsigned(a.checked_add(*b))?),
        (Double(a), Double(b)) => Double(a + b),
        (Duration(a), Duration(b)) => Duration(signed(a.checked_add(*b))?),
        (Timestamp(time), Duration(nanos)) | (Duration(nanos), Timestamp(time)) => later(*time, *nanos)?,
        _ => return no_overload(),
    })
}
