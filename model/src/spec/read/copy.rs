use super::Reader;
use super::fields::{Fields, axes, choice};
use crate::spec::lower::Scope;
use crate::spec::{Direction, Error, Result, Site, Space, Transfer};

pub const KEYS: &[&str] = &[
    "collective_axes",
    "partitioned_axis",
    "swizzle",
    "tiling",
    "direction",
    "smem_shape",
    "spaces",
    "oob_mode",
    "reduction",
    "orders_tensor_core",
];
const DIRECTIONS: &[(&str, Direction)] =
    &[("load", Direction::Load), ("store", Direction::Store), ("prefetch", Direction::Prefetch)];
const SPACES: &[(&str, Space)] =
    &[("gmem", Space::Gmem), ("smem", Space::Smem), ("tmem", Space::Tmem), ("regs", Space::Regs)];
/// Whether each mode fills with zeros, and whether it promises to stay in bounds.
const MODES: &[(&str, (bool, bool))] =
    &[("zeros", (true, false)), ("undefined", (false, false)), ("promise_in_bounds", (false, true))];

impl Reader<'_> {
    pub(super) fn transfer(&mut self, fields: &Fields, site: &Site, scope: &Scope) -> Result<Transfer> {
        let mut collective = Vec::new();
        for value in fields.one_or_more("collective_axes") {
            let (name, names) = (value.text()?, self.cluster.iter().filter_map(|axis| axis.name.as_deref()));
            let axis = self.cluster.iter().position(|axis| axis.name.as_deref() == Some(name));
            let axis = axis.ok_or_else(|| Error::unknown(value.span, "cluster axis", name, names))?;
            if collective.contains(&axis) {
                return Err(Error::at(value.span, format!("`{name}` is listed twice")));
            }
            collective.push(axis);
        }
        let partitioned_axis =
            fields.get("partitioned_axis").map(|axis| Ok((self.constant(axis, scope)?, axis.span))).transpose()?;
        if let (Some((_, span)), true) = (partitioned_axis, collective.is_empty()) {
            return Err(Error::at(span, "a partitioned copy needs `collective_axes`"));
        }
        let swizzle = fields.get("swizzle").map(|value| match self.constant(value, scope)? {
            bytes @ 1..=0xffff => Ok(bytes),
            _ => Err(Error::at(value.span, "a swizzle is a number of bytes: 32, 64 or 128")),
        });
        let swizzle = swizzle.transpose()?;
        let mut tiling = Vec::new();
        for value in fields.get("tiling").map_or(Ok(&[][..]), axes)? {
            match self.constant(value, scope)? {
                _ if tiling.len() == site.rank() => {
                    return Err(Error::at(
                        value.span,
                        format!("too many tile sizes for a slice of rank {}", site.rank()),
                    ));
                }
                size @ 1..=0x7fff_ffff => tiling.push(size),
                _ => return Err(Error::at(value.span, "a tile size must be a positive int32")),
            }
        }
        let collective_span = fields.get("collective_axes").map_or(site.index_span, |axes| axes.span);
        let spaces = fields.get("spaces").map(|value| match value.list()? {
            [from, to] => {
                Ok(([choice(from, "memory space", SPACES)?, choice(to, "memory space", SPACES)?], value.span))
            }
            _ => Err(Error::at(value.span, "expected two memory spaces: the source's and the destination's")),
        });
        let (zero_fill, promised_in_bounds) =
            fields.get("oob_mode").map_or(Ok(MODES[0].1), |value| choice(value, "out-of-bounds mode", MODES))?;
        Ok(Transfer {
            collective,
            collective_span,
            partitioned_axis,
            swizzle,
            tiling,
            direction: fields
                .get("direction")
                .map_or(Ok(Direction::Load), |value| choice(value, "direction", DIRECTIONS))?,
            smem_shape: fields
                .get("smem_shape")
                .map(|value| Ok((self.shape(value, scope)?, value.span)))
                .transpose()?,
            spaces: spaces.transpose()?,
            zero_fill,
            promised_in_bounds,
            reduction: fields.flag("reduction")?,
            orders_tensor_core: fields.flag("orders_tensor_core")?,
        })
    }
}
