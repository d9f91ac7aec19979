/// An element type. Only its width matters to the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dtype {
    pub name: &'static str,
    pub bits: i128,
}

const WIDTHS: &[(i128, &[&str])] = &[
    (32, &["float32", "int32", "uint32"]),
    (16, &["bfloat16", "float16", "int16", "uint16"]),
    (64, &["float64", "int64", "uint64", "complex64"]),
    (128, &["complex128"]),
    (8, &["int8", "uint8", "bool", "float8_e3m4", "float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz"]),
    (8, &["float8_e4m3b11fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]),
    (6, &["float6_e2m3fn", "float6_e3m2fn"]),
    (4, &["int4", "uint4", "float4_e2m1fn"]),
    (2, &["int2", "uint2"]),
    (1, &["int1", "uint1"]),
];

impl Dtype {
    pub const FLOAT32: Dtype = Dtype { name: "float32", bits: 32 };

    /// A TPU keeps a bool in a whole word.
    pub fn bits_on_a_tpu(self) -> i128 {
        if self.name == "bool" { 32 } else { self.bits }
    }

    /// Whether TPU lowering gives both one type. Its integers have no sign.
    pub fn is_alike_on_a_tpu(self, other: Dtype) -> bool {
        let lowered = |it: Dtype| if it.name == "bool" { "int32" } else { it.name.trim_start_matches('u') };
        lowered(self) == lowered(other)
    }

    pub fn all() -> impl Iterator<Item = Dtype> {
        WIDTHS.iter().flat_map(|&(bits, names)| names.iter().map(move |&name| Dtype { name, bits }))
    }
}
