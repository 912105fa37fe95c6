//! Enums whose variant is named by a key of the object, read in one pass.
//!
//! serde's own reader copies the whole object first, since the tag could come anywhere in it. That doubles the
//! time to read a recording. This one needs the tag to come first, as backtrail writes it.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, EnumAccess, Error, IgnoredAny, MapAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub trait Tagged: Sized {
    const TAG: &'static str;

    fn variant<'de, A: MapAccess<'de>>(name: &str, fields: A) -> Result<Self, A::Error>;

    fn read<'de, A: MapAccess<'de>>(mut object: A) -> Result<Self, A::Error> {
        match object.next_key()? {
            Some(Word(key)) if key == Self::TAG => Self::variant(&object.next_value::<Word>()?.0, object),
            _ => Err(Error::missing_field(Self::TAG)),
        }
    }
}

/// Declares an enum that is `Clone`, `Debug`, `PartialEq`, `Serialize` and `Deserialize`.
macro_rules! tagged {
    ($(#[doc = $doc:literal])* #[serde(tag = $tag:literal $($options:tt)*)] pub enum $name:ident $variants:tt) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        #[serde(tag = $tag $($options)*)]
        pub enum $name $variants

        const _: () = {
            use $crate::protocol::tagged::{Reader, Tagged, Variant};

            type Declared = $name;

            #[derive(serde::Deserialize)]
            #[serde(remote = "Declared" $($options)*)]
            enum Named $variants

            impl Tagged for $name {
                const TAG: &'static str = $tag;

                fn variant<'de, A: serde::de::MapAccess<'de>>(name: &str, fields: A) -> Result<Self, A::Error> {
                    Named::deserialize(serde::de::value::EnumAccessDeserializer::new(Variant { name, fields }))
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    Reader::read(deserializer)
                }
            }
        };
    };
}
pub(super) use tagged;

/// A string that is only copied if it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Word<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub struct Reader<T>(PhantomData<T>);

impl<T: Tagged> Reader<T> {
    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_map(Self(PhantomData))
    }
}

impl<'de, T: Tagged> Visitor<'de> for Reader<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "an object that starts with `{}`", T::TAG)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<T, A::Error> {
        T::read(object)
    }
}

/// What follows the tag, as the content of the variant that it names.
pub struct Variant<'a, A> {
    pub name: &'a str,
    pub fields: A,
}

impl<'de, A: MapAccess<'de>> EnumAccess<'de> for Variant<'_, A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), A::Error> {
        Ok((seed.deserialize(StrDeserializer::new(self.name))?, self))
    }
}

impl<'de, A: MapAccess<'de>> VariantAccess<'de> for Variant<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        IgnoredAny.visit_map(self.fields).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        seed.deserialize(MapAccessDeserializer::new(self.fields))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, A::Error> {
        Err(Error::custom("a tagged variant cannot be a tuple"))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.fields)
    }
}
