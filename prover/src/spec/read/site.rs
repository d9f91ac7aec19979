use super::Reader;
use super::fields::{Fields, axes};
use crate::spec::document::{Kind, Value};
use crate::spec::graph::Arithmetic;
use crate::spec::lower::Scope;
use crate::spec::{Error, Index, Loop, Result, Site, SiteKind, Target, Transfer};

const KEYS: &[&str] = &["name", "shape", "dtype", "index", "loops", "when", "let", "allow", "source"];
const COPY_KEYS: &[&str] = &["collective_axes", "partitioned_axis", "swizzle", "tiling"];

impl Reader<'_> {
    /// Reads an entry of the list `key`: accesses, copies or barriers.
    pub(super) fn site(&mut self, value: &Value, default_name: String, key: &str, scope: &Scope) -> Result<Site> {
        let fields = Fields::new(value, &[KEYS, if key == "copies" { COPY_KEYS } else { &[] }].concat())?;
        let barrier = key == "barriers";
        let gpu_only = COPY_KEYS.iter().find_map(|key| fields.get(key)).or(barrier.then_some(value));
        if let (Some(value), false) = (gpu_only, self.target == Target::MosaicGpu) {
            return Err(Error::at(value.span, "only Mosaic GPU kernels have barriers and collective or tiled copies")
                .help("add `target = \"mosaic_gpu\"`"));
        }
        let shape_value = fields.require("shape")?;
        let shape = self.shape(shape_value, scope)?;

        let headers =
            fields.one_or_more("loops").iter().map(|header| self.parse(header, |parser| parser.loop_header()));
        let headers: Vec<_> = headers.collect::<Result<_>>()?;
        let mut inner = scope.inner();
        self.bind_axes(&mut inner);
        inner.declare_loops(&headers)?;
        let lets = self.lets(&fields, &mut inner)?;
        let loops = self.lowering(&inner, Arithmetic::Int32).loops(&headers)?;
        let when = fields.get("when").map(|when| match when.kind {
            Kind::Bool(flag) => self.builder.truth(flag, Arithmetic::Int32, when.span),
            _ => self.integer(when, &inner, Arithmetic::Int32),
        });
        let chain = fields.get("index").map_or(Ok(vec![]), |index| self.parse(index, |parser| parser.indexers()))?;
        let indexers = self.lowering(&inner, Arithmetic::Int32).indexers(&chain, shape.len(), barrier)?;

        let mut site = Site {
            label: self.label(&fields, default_name)?,
            kind: if barrier { SiteKind::Barrier } else { SiteKind::Access },
            shape,
            dtype: fields.dtype()?,
            indexers,
            loops,
            when: when.transpose()?,
            unused: vec![],
            shape_span: shape_value.span,
            index_span: chain.iter().map(|indexer| indexer.span).reduce(|a, b| a.to(b)).unwrap_or(shape_value.span),
        };
        let roots =
            site.indices().flat_map(Index::exprs).chain(site.loops.iter().flat_map(Loop::bounds)).chain(site.when);
        site.unused = self.unused(lets, roots.collect());
        if key == "copies" {
            site.kind = SiteKind::Copy(self.transfer(&fields, &site, scope)?);
        }
        Ok(site)
    }

    fn transfer(&mut self, fields: &Fields, site: &Site, scope: &Scope) -> Result<Transfer> {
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
        Ok(Transfer { collective, collective_span, partitioned_axis, swizzle, tiling })
    }
}
