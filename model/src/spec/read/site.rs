use rustc_hash::FxHashMap;

use super::Reader;
use super::fields::Fields;
use super::fit::TPU_SITE_KEYS;
use crate::spec::document::{Kind, Value};
use crate::spec::graph::Arithmetic;
use crate::spec::lower::Scope;
use crate::spec::{
    Barrier, Error, Expr, Index, Loop, Operand, Result, Site, SiteKind, Store, Target, TpuMemory, limits,
};

const KEYS: &[&str] = &["name", "shape", "dtype", "index", "loops", "when", "let", "allow", "source"];
impl Reader<'_> {
    /// Reads an entry of the list `key`: accesses, copies, barriers or values.
    pub(super) fn site(&mut self, value: &Value, default_name: String, key: &str, scope: &Scope) -> Result<Site> {
        let moving = [KEYS, &["writes", "atomic"], TPU_SITE_KEYS].concat();
        let (common, mosaic_gpu): (&[&str], &[&str]) = match key {
            "accesses" => (&moving, &["accumulator", "staged"]),
            "copies" => (&moving, super::copy::KEYS),
            "barriers" => (KEYS, &["num_arrivals", "mma", "orders_tensor_core"]),
            _ => (&["name", "shape", "dtype", "allow", "source"], &[]),
        };
        let fields = Fields::new(value, &[common, mosaic_gpu].concat())?;
        self.only_on(Target::MosaicGpu, &fields, mosaic_gpu)?;
        self.only_on(Target::Tpu, &fields, TPU_SITE_KEYS)?;
        let barrier = key == "barriers";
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
        let label = self.label(&fields, default_name)?;
        fields.get("index").map_or(Ok(()), |index| refuse_bare_read(index, &label.name, &inner))?;
        let indexers = self.lowering(&inner, Arithmetic::Int32).indexers(&chain, shape.len(), barrier)?;

        let usual = if key == "copies" { TpuMemory::Hbm } else { TpuMemory::Vmem };
        let mut site = Site {
            fit: self.site_fit(&fields, shape.len(), usual, scope)?,
            label,
            kind: SiteKind::Access,
            shape,
            dtype: fields.dtype()?,
            indexers,
            loops,
            when: when.transpose()?,
            store: None,
            unused: vec![],
            shape_span: shape_value.span,
            index_span: chain.iter().map(|indexer| indexer.span).reduce(|a, b| a.to(b)).unwrap_or(shape_value.span),
        };
        let roots =
            site.indices().flat_map(Index::exprs).chain(site.loops.iter().flat_map(Loop::bounds)).chain(site.when);
        site.unused = self.unused(lets, roots.collect());
        site.store = self.store(&fields, &site)?;
        site.kind = match key {
            "accesses" if fields.flag("accumulator")? => SiteKind::Accumulator,
            "accesses" => SiteKind::Access,
            "copies" => SiteKind::Copy(self.transfer(&fields, &site, scope)?),
            "barriers" => SiteKind::Barrier(self.barrier(&fields, scope)?),
            _ => SiteKind::Value,
        };
        Ok(site)
    }

    /// A misspelt name would keep two stores to one output from being compared.
    pub(super) fn stores_name_outputs(operands: &[Operand], sites: &[Site]) -> Result<()> {
        let outputs = || operands.iter().filter(|operand| operand.output).map(|output| output.label.name.as_str());
        let mut stores = sites.iter().filter_map(|site| site.store.as_ref()).filter(|_| outputs().next().is_some());
        match stores.find(|store| operands.iter().all(|operand| operand.label.name != store.array)) {
            Some(store) => Err(Error::unknown(store.span, "output", &store.array, outputs())),
            None => Ok(()),
        }
    }

    /// Stores are compared position by position, which means nothing across different shapes.
    pub(super) fn same_shape_for_each_array(&self, sites: &[Site]) -> Result<()> {
        let graph = &self.builder.graph;
        let written = |size: &Expr| graph.constant(*size).ok_or_else(|| self.source.slice(graph[*size].span));
        let mut first = FxHashMap::default();
        for (site, store) in sites.iter().filter_map(|site| Some((site, site.store.as_ref()?))) {
            let earlier: &Site = first.entry(&store.array).or_insert(site);
            if !earlier.shape.iter().map(written).eq(site.shape.iter().map(written)) {
                let message = format!("`{}` gives `{}` another shape", earlier.label.name, store.array);
                return Err(Error::at(site.shape_span, message)
                    .help("write the same `shape` on every site that `writes` one array"));
            }
        }
        Ok(())
    }

    fn store(&self, fields: &Fields, site: &Site) -> Result<Option<Store>> {
        let Some(array) = fields.get("writes") else { return Ok(None) };
        if self.target == Target::Tpu || site.gathers() {
            return Err(Error::at(
                array.span,
                "`writes` is only for GPU targets, and not for an index that holds an array",
            ));
        }
        Ok(Some(Store {
            array: array.text()?.to_owned(),
            span: array.span,
            atomic: fields.flag("atomic")? || fields.flag("reduction")?,
        }))
    }

    fn barrier(&mut self, fields: &Fields, scope: &Scope) -> Result<Barrier> {
        let arrivals = fields
            .get("num_arrivals")
            .map(|count| self.size(count, scope, -(1 << limits::EXACT_BITS), "`num_arrivals`"));
        Ok(Barrier {
            num_arrivals: arrivals.transpose()?,
            mma: fields.flag("mma")?,
            orders_tensor_core: fields.flag("orders_tensor_core")?,
        })
    }
}

/// An index may start with its ref's name. So `t[i]`, meant as `[t[i]]`, would be read as `[i]`.
fn refuse_bare_read(index: &Value, own_name: &str, scope: &Scope) -> Result<()> {
    let text = index.text()?.trim();
    let word = text.split(['[', '.']).next().unwrap_or_default().trim_end();
    if word != own_name && scope.get(word).is_some() {
        return Err(Error::at(index.span, format!("`{word}` is not the ref that is being indexed"))
            .help(format!("to use this as the index, write `[{text}]`")));
    }
    Ok(())
}
