//! Protobuf's wrappers, as in `google.protobuf.Int32Value{value: 1}`.
//! Each gives a plain value, which may be compared with null.

use crate::cel::Val::{self, Bool, Bytes, Double, Int, Null, Uint};
use crate::cel::fail;

definitions! { budget;
    "google.protobuf.BoolValue{}" "() wrapper<bool>" Message { [] => Bool(false), }
    "google.protobuf.BoolValue{value}" "(bool) wrapper<bool>" Message { [same @ Bool(_)] => same.clone(), }
    "google.protobuf.BytesValue{}" "() wrapper<bytes>" Message { [] => Bytes([].into()), }
    "google.protobuf.BytesValue{value}" "(bytes) wrapper<bytes>" Message { [same @ Bytes(_)] => same.clone(), }
    "google.protobuf.StringValue{}" "() wrapper<string>" Message { [] => Val::text(""), }
    "google.protobuf.StringValue{value}" "(string) wrapper<string>" Message { [same @ Val::String(_)] => same.clone(), }
    "google.protobuf.DoubleValue{}" "() wrapper<double>" Message { [] => Double(0.0), }
    "google.protobuf.DoubleValue{value}" "(double) wrapper<double>" Message { [same @ Double(_)] => same.clone(), }
    "google.protobuf.FloatValue{}" "() wrapper<double>" Message { [] => Double(0.0), }
    "google.protobuf.FloatValue{value}" "(double) wrapper<double>" Message {
        [Double(value)] => Double((*value as f32).into()),
    }
    "google.protobuf.Int64Value{}" "() wrapper<int>" Message { [] => Int(0), }
    "google.protobuf.Int64Value{value}" "(int) wrapper<int>" Message { [same @ Int(_)] => same.clone(), }
    "google.protobuf.Int32Value{}" "() wrapper<int>" Message { [] => Int(0), }
    "google.protobuf.Int32Value{value}" "(int) wrapper<int>" Message {
        [Int(value)] => i32::try_from(*value).map_or_else(|_| fail("integer overflow"), |_| Ok(Int(*value)))?,
    }
    "google.protobuf.UInt64Value{}" "() wrapper<uint>" Message { [] => Uint(0), }
    "google.protobuf.UInt64Value{value}" "(uint) wrapper<uint>" Message { [same @ Uint(_)] => same.clone(), }
    "google.protobuf.UInt32Value{}" "() wrapper<uint>" Message { [] => Uint(0), }
    "google.protobuf.UInt32Value{value}" "(uint) wrapper<uint>" Message {
        [Uint(value)] => {
            u32::try_from(*value).map_or_else(|_| fail("unsigned integer overflow"), |_| Ok(Uint(*value)))?
        }
    }
    "google.protobuf.ListValue{}" "() list<dyn>" Message { [] => Val::List([].into()), }
    "google.protobuf.ListValue{values}" "(list<dyn>) list<dyn>" Message { [list] if list.is_list() => list.clone(), }
    "google.protobuf.Struct{}" "() map<string,dyn>" Message { [] => Val::Map(std::rc::Rc::default()), }
    "google.protobuf.Struct{fields}" "(map<string,dyn>) map<string,dyn>" Message {
        [map] if map.map_len().is_some() => map.clone(),
    }
    "google.protobuf.Value{}" "() dyn" Message { [] => Null, }
    "google.protobuf.Value{null_value}" "(int) dyn" Message { [Int(_)] => Null, }
    "google.protobuf.Value{bool_value}" "(bool) dyn" Message { [same @ Bool(_)] => same.clone(), }
    "google.protobuf.Value{number_value}" "(double) dyn" Message { [same @ Double(_)] => same.clone(), }
    "google.protobuf.Value{string_value}" "(string) dyn" Message { [same @ Val::String(_)] => same.clone(), }
    "google.protobuf.Value{list_value}" "(list<dyn>) dyn" Message { [list] if list.is_list() => list.clone(), }
    "google.protobuf.Value{struct_value}" "(map<string,dyn>) dyn" Message {
        [map] if map.map_len().is_some() => map.clone(),
    }
}
