//! Several requests in one round trip.

use super::error::Refusal;
use super::request::{Command, Done, Request};

/// A request, or a `Vec`, an array, an `Option` or a tuple of batches. The replies have the same shape, and gdb takes
/// or refuses each request alone.
pub trait Batch {
    type Replies;

    fn add_commands(&self, commands: &mut Vec<Command>);

    /// Takes one answer for each command.
    fn replies(&self, answers: &mut impl Iterator<Item = Result<Done, Refusal>>) -> Self::Replies;
}

impl<R: Request> Batch for R {
    type Replies = Result<R::Reply, Refusal>;

    fn add_commands(&self, commands: &mut Vec<Command>) {
        commands.push(self.command());
    }

    fn replies(&self, answers: &mut impl Iterator<Item = Result<Done, Refusal>>) -> Self::Replies {
        self.reply(answers.next().ok_or_else(|| Refusal::lacking("result"))??)
    }
}

macro_rules! batch_of_many {
    ([$($generics:tt)*] $many:ty => $replies:ty, |$it:ident, $read:ident| $all:expr) => {
        impl<B: Batch, $($generics)*> Batch for $many {
            type Replies = $replies;

            fn add_commands(&self, commands: &mut Vec<Command>) {
                self.iter().for_each(|batch| batch.add_commands(commands));
            }

            fn replies(&self, answers: &mut impl Iterator<Item = Result<Done, Refusal>>) -> Self::Replies {
                let ($it, $read) = (self, |batch: &B| batch.replies(answers));
                $all
            }
        }
    };
}

batch_of_many!([] Vec<B> => Vec<B::Replies>, |all, read| all.iter().map(read).collect());
batch_of_many!([] Option<B> => Option<B::Replies>, |all, read| all.as_ref().map(read));
batch_of_many!([const N: usize] [B; N] => [B::Replies; N], |all, read| all.each_ref().map(read));

macro_rules! batch_of_tuple {
    ($($part:ident $index:tt),+) => {
        impl<$($part: Batch),+> Batch for ($($part,)+) {
            type Replies = ($($part::Replies,)+);

            fn add_commands(&self, commands: &mut Vec<Command>) {
                $(self.$index.add_commands(commands);)+
            }

            fn replies(&self, answers: &mut impl Iterator<Item = Result<Done, Refusal>>) -> Self::Replies {
                ($(self.$index.replies(answers),)+)
            }
        }
    };
}

batch_of_tuple!(A 0, B 1);
batch_of_tuple!(A 0, B 1, C 2);
batch_of_tuple!(A 0, B 1, C 2, D 3);
batch_of_tuple!(A 0, B 1, C 2, D 3, E 4);
batch_of_tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
