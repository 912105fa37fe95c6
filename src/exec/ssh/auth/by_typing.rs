//! Logs in with a password, or with answers to the server's questions.

use anyhow::{Result, bail};
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge};

use super::{ATTEMPTS, Login, reply, retry_hint};
use crate::protocol::prompt::{Input, Prompt, Reply};
use crate::text::printable;

const MAX_CHALLENGES: usize = 16;

impl Login<'_> {
    /// The known password at the first attempt, else what the person types.
    async fn password(&mut self, attempt: usize) -> Result<Option<String>> {
        if let Some(known) = self.credentials.passwords.get(&self.name).filter(|_| attempt == 0) {
            return Ok(Some(known.clone()));
        }
        let prompt = Prompt::new(format!("Password for {}", self.name), retry_hint(attempt), Input::Secret);
        self.typed(prompt).await
    }

    async fn typed(&mut self, prompt: Prompt) -> Result<Option<String>> {
        match self.asker.ask(prompt).await {
            Reply::Typed(text) => Ok(Some(text)),
            Reply::Nobody => {
                self.note("there is no terminal to ask on".into());
                Ok(None)
            }
            _ => bail!("The login to {} was called off.", self.name),
        }
    }

    pub(super) async fn by_password(&mut self) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let Some(password) = self.password(attempt).await? else { break };
            let result = reply(self.handle.authenticate_password(&self.hop.user, &password)).await??;
            if self.passed(result) {
                self.credentials.passwords.insert(self.name.clone(), password);
                break;
            }
            self.note("the password is wrong".into());
            if self.handle.is_closed() {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn by_challenges(&mut self) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let start = self.handle.authenticate_keyboard_interactive_start(&self.hop.user, None);
            let mut challenge = reply(start).await??;
            let (mut password, mut answered) = (None, 0);
            let result = loop {
                let (heading, questions) = match challenge {
                    Challenge::Success => break AuthResult::Success,
                    Challenge::Failure { remaining_methods, partial_success } => {
                        break AuthResult::Failure { remaining_methods, partial_success };
                    }
                    Challenge::InfoRequest { name, instructions, prompts } => {
                        (format!("{name}\n{instructions}"), prompts)
                    }
                };
                answered += 1;
                if answered > MAX_CHALLENGES {
                    bail!("{} asked over {MAX_CHALLENGES} rounds of questions at the login.", self.name);
                }
                let mut answers = Vec::new();
                for question in questions {
                    let answer = if password.is_none() && asks_for_password(&question.prompt) {
                        password = self.password(attempt).await?;
                        password.clone()
                    } else {
                        let title = format!("{} asks: {}", self.name, printable(question.prompt.trim()));
                        let input = if question.echo { Input::Text } else { Input::Secret };
                        self.typed(Prompt::new(title, printable(heading.trim()), input)).await?
                    };
                    let Some(answer) = answer else { return Ok(()) };
                    answers.push(answer);
                }
                challenge = reply(self.handle.authenticate_keyboard_interactive_respond(answers)).await??;
            };
            if self.passed(result) {
                self.credentials.passwords.extend(password.map(|password| (self.name.clone(), password)));
                break;
            }
            if answered == 0 {
                break;
            }
            self.note(if password.is_some() { "the password is wrong" } else { "an answer is wrong" }.into());
        }
        Ok(())
    }
}

/// Not a one-time or a new one, for which the known password would be wrong.
fn asks_for_password(question: &str) -> bool {
    let question = question.trim().to_lowercase();
    question.starts_with("password") || question.ends_with("'s password:")
}
