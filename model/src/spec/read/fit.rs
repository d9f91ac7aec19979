//! The keys that only the rules about fit use.

use super::Reader;
use super::fields::{Fields, axes, choice};
use crate::spec::devices::Device;
use crate::spec::document::{Kind, Value};
use crate::spec::lower::Scope;
use crate::spec::{Buffer, Error, Fit, Placed, Result, SiteFit, Target, TpuMemory, Visible, limits};

/// Of the launch. All but the first are only for a TPU.
pub const KEYS: &[&str] = &["device", "vmem_limit_bytes", "default_vmem_limit", "buffers"];
pub const PLACE_KEYS: &[&str] = &["space", "tiled_axes"];
pub const TPU_SITE_KEYS: &[&str] = &["space", "tiled_axes", "visible", "stores", "no_store", "other_end"];
const BUFFER_KEYS: &[&str] = &["name", "shape", "dtype", "space", "copies", "within", "optional"];
const LARGEST: i128 = 1 << 62;

impl Reader<'_> {
    pub(super) fn fit(&mut self, fields: &Fields, scope: &Scope) -> Result<Option<Fit>> {
        self.only_on(Target::Tpu, fields, &KEYS[1..])?;
        let Some(named) = fields.get("device") else {
            return self.refuse_without_a_device(fields, KEYS).map(|()| None);
        };
        self.has_a_device = true;
        let mut bytes = |key| fields.get(key).map(|value| self.within(value, scope, 0, LARGEST)).transpose();
        let (vmem_limit, default_vmem_limit) = (bytes("vmem_limit_bytes")?, bytes("default_vmem_limit")?);
        let listed = fields.list("buffers")?;
        if let Some(extra) = listed.get(limits::BUFFERS) {
            return Err(Error::at(extra.span, format!("more than the limit of {} buffers", limits::BUFFERS)));
        }
        let buffers = listed.iter().enumerate().map(|(at, value)| self.buffer(value, at, scope));
        let buffers = buffers.collect::<Result<_>>()?;
        let (device, sparse_core) = (self.device(named)?, fields.flag("sparse_core")?);
        Ok(Some(Fit { device, sparse_core, vmem_limit, default_vmem_limit, buffers }))
    }

    fn device(&self, value: &Value) -> Result<Option<Device>> {
        let is_on_a_tpu = self.target == Target::Tpu;
        match (value.text()?, Device::find(value.text()?)) {
            ("any", _) => Ok(None),
            (_, Some(device)) if matches!(device, Device::Tpu(_)) == is_on_a_tpu => Ok(Some(device)),
            (name, Some(_)) => Err(Error::at(value.span, format!("`{name}` cannot run a kernel for this `target`"))),
            (name, None) => {
                Err(Error::unknown(value.span, "device", name, Device::all().map(Device::name).chain(["any"])))
            }
        }
    }

    /// They would be ignored, and so look checked.
    fn refuse_without_a_device(&self, fields: &Fields, keys: &[&str]) -> Result<()> {
        match keys.iter().find_map(|key| Some((key, fields.get(key)?))).filter(|_| !self.has_a_device) {
            Some((key, value)) => Err(Error::at(value.span, format!("`{key}` needs a `device`"))
                .help("add one at the top, or `device = \"any\"`")),
            None => Ok(()),
        }
    }

    fn within(&mut self, value: &Value, scope: &Scope, least: i128, most: i128) -> Result<i128> {
        let number = Some(self.constant(value, scope)?).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| Error::at(value.span, format!("expected a number from {least} to {most}")))
    }

    fn buffer(&mut self, value: &Value, at: usize, scope: &Scope) -> Result<Buffer> {
        let fields = Fields::new(value, BUFFER_KEYS)?;
        let within = fields.list("within")?.iter().map(|number| self.constant(number, scope));
        Ok(Buffer {
            within: within.collect::<Result<_>>()?,
            name: self.label(&fields, format!("buffers[{at}]"))?.name,
            shape: self.shape(fields.require("shape")?, scope)?,
            dtype: fields.dtype()?,
            memory: fields
                .get("space")
                .map_or(Ok(TpuMemory::Vmem), |space| choice(space, "memory space", &TpuMemory::WORDS[1..]))?,
            copies: fields.get("copies").map_or(Ok(1), |count| self.within(count, scope, 1, 1 << 20))?,
            optional: fields.flag("optional")?,
        })
    }

    /// `usual` is where the array is if a person wrote the spec and did not say.
    pub(super) fn site_fit(
        &mut self,
        fields: &Fields,
        rank: usize,
        usual: TpuMemory,
        scope: &Scope,
    ) -> Result<SiteFit> {
        self.refuse_without_a_device(fields, &[TPU_SITE_KEYS, &["staged"]].concat())?;
        let staged = fields.get("staged").map(|tiles| match axes(tiles)? {
            sizes if sizes.len() > rank => Err(Error::at(tiles.span, format!("too many tile sizes for rank {rank}"))),
            sizes => sizes.iter().map(|size| self.within(size, scope, 1, 0xffff)).collect(),
        });
        Ok(SiteFit {
            staged: staged.transpose()?,
            placed: self.placed(fields, rank, usual, scope)?,
            stores: fields.flag("stores")?,
            no_store: fields.flag("no_store")?,
        })
    }

    pub(super) fn placed(
        &mut self,
        fields: &Fields,
        rank: usize,
        usual: TpuMemory,
        scope: &Scope,
    ) -> Result<Option<Placed>> {
        self.refuse_without_a_device(fields, PLACE_KEYS)?;
        let memory = match fields.get("space") {
            Some(space) => choice(space, "memory space", TpuMemory::WORDS)?,
            None if self.has_a_device && self.target == Target::Tpu && !self.source.derived => usual,
            None => return Ok(None),
        };
        let (most, listed) = (rank.min(2), fields.list("visible")?);
        if let Some(given) = fields.get("visible").filter(|_| listed.len() != most) {
            return Err(Error::at(given.span, format!("expected an entry for each of the last {most} axes")));
        }
        let tiled_axes =
            fields.get("tiled_axes").map(|count| self.within(count, scope, 0, most as i128)).transpose()?;
        let visible = listed.iter().map(|entry| self.visible(entry, scope)).collect::<Result<_>>()?;
        let other = fields.get("other_end").map(|value| {
            let fields = Fields::new(value, &["shape", "dtype"])?;
            let sizes = axes(fields.require("shape")?)?.iter().map(|size| match &size.kind {
                Kind::Null => Ok(None),
                Kind::Text(text) if text == "None" => Ok(None),
                _ => self.size(size, scope, 0, "an array dimension").map(Some),
            });
            Ok((fields.dtype()?, sizes.collect::<Result<_>>()?, value.span))
        });
        Ok(Some(Placed {
            memory,
            tiled_axes: tiled_axes.map_or(most, |n| n as usize),
            visible,
            other: other.transpose()?,
        }))
    }

    fn visible(&mut self, value: &Value, scope: &Scope) -> Result<Visible> {
        let fields = Fields::new(value, &["constant", "at_least", "at_most", "size"])?;
        let mut divisor = |key| fields.get(key).map(|value| self.within(value, scope, 1, LARGEST)).transpose();
        Ok(Visible {
            at_least: divisor("at_least")?.unwrap_or(1),
            at_most: divisor("at_most")?,
            size: divisor("size")?,
            constant: fields.flag("constant")?,
        })
    }
}
