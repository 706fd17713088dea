//! Finds the step of a script that is due. The model keeps no state: it replays the conversation each time, so a
//! retry, a fork and a restart of dsh all find the same step.

use super::input::Exchange;

/// The directives of one reply, without their `@`.
type Step = Vec<String>;

enum Trigger {
    /// The next message, once.
    Next,
    /// Every message that has this text.
    Containing(String),
}

/// The steps that answer one message.
struct Part {
    trigger: Trigger,
    steps: Vec<Step>,
}

struct Script {
    parts: Vec<Part>,
    /// The part being followed, and its step.
    at: Option<(usize, usize)>,
    /// The last part that was taken in its turn.
    used: usize,
}

/// The step that answers the last exchange. It is empty where the script has nothing to say.
pub fn due<'a>(exchanges: impl Iterator<Item = &'a Exchange>) -> Step {
    let mut script: Option<Script> = None;
    for exchange in exchanges {
        match (exchange.prompt().and_then(Script::read), &mut script) {
            (Some(new), _) => script = Some(new),
            (None, Some(script)) => script.advance(exchange),
            (None, None) => {}
        }
    }
    script
        .and_then(|script| script.step().cloned())
        .unwrap_or_default()
}

/// The rest of the first line that starts with `label`.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))
}

impl Script {
    /// `None` if the message has no directive.
    fn read(message: &str) -> Option<Self> {
        // dsh quotes a goal in the turns that it starts for it.
        let round = field(message, "Round: ").and_then(|of| of.split('/').next()?.parse().ok());
        let goal: Option<String> = round
            .and(field(message, "Objective: "))
            .and_then(|quoted| serde_json::from_str(quoted).ok());
        let lines = super::checkout::script_of(goal.as_deref().unwrap_or(message)).lines();
        let mut directives = lines.filter_map(|line| line.strip_prefix('@')).peekable();
        directives.peek()?;

        let part = |trigger| Part {
            trigger,
            steps: vec![Step::new()],
        };
        let mut parts = vec![part(Trigger::Next)];
        for directive in directives {
            match directive.split_once(' ').unwrap_or((directive, "")) {
                ("later", _) => parts.push(part(Trigger::Next)),
                ("on", text) => parts.push(part(Trigger::Containing(text.to_owned()))),
                ("then", _) => parts.last_mut()?.steps.push(Step::new()),
                _ => parts.last_mut()?.steps.last_mut()?.push(directive.into()),
            }
        }

        let mut script = Self {
            parts,
            at: None,
            used: 0,
        };
        for _ in 1..goal.and(round).unwrap_or(1) {
            script.take_next_part();
        }
        script.at = Some((script.used, 0));
        Some(script)
    }

    fn step(&self) -> Option<&Step> {
        let (part, step) = self.at?;
        self.parts[part].steps.get(step)
    }

    fn take_next_part(&mut self) -> Option<usize> {
        let mut rest = self.used + 1..self.parts.len();
        self.used = rest.find(|part| matches!(self.parts[*part].trigger, Trigger::Next))?;
        Some(self.used)
    }

    fn advance(&mut self, exchange: &Exchange) {
        if !exchange.results.is_empty() {
            let repeats = self
                .step()
                .is_some_and(|step| step.iter().any(|directive| directive == "again"));
            if !repeats {
                self.at = self.at.map(|(part, step)| (part, step + 1));
            }
            if self.step().is_some() {
                return;
            }
        }
        let Some(message) = exchange.prompt() else {
            self.at = None;
            return;
        };
        let matching = self.parts.iter().position(
            |part| matches!(&part.trigger, Trigger::Containing(text) if message.contains(text)),
        );
        self.at = matching
            .or_else(|| self.take_next_part())
            .map(|part| (part, 0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps taken for a conversation, in which `"="` is a tool's result.
    fn steps(conversation: &[&str]) -> Vec<String> {
        let exchange = |text: &&str| {
            let mut exchange = Exchange::default();
            match *text {
                "=" => exchange.results.push("done".into()),
                text => exchange.texts.push(text.into()),
            }
            exchange
        };
        let exchanges: Vec<_> = conversation.iter().map(exchange).collect();
        (1..=exchanges.len())
            .map(|count| due(exchanges[..count].iter()).join("+"))
            .collect()
    }

    #[test]
    fn steps_follow_results_and_parts_follow_messages() {
        let script = "@a\n@b\n@then\n@c\n@later\n@d\n@then\n@e\n@on red\n@f\n@later\n@g";
        assert_eq!(
            steps(&[
                script, "=", "=", "red", "x", "=", "red", "x", "x", "@h", "red"
            ]),
            ["a+b", "c", "", "f", "d", "e", "f", "g", "", "h", ""]
        );
    }

    #[test]
    fn a_step_can_repeat_for_ever() {
        assert_eq!(
            steps(&["@a\n@then\n@b\n@again", "=", "=", "=", "x"]),
            ["a", "b+again", "b+again", "b+again", ""]
        );
    }

    #[test]
    fn a_goal_takes_a_part_for_each_round_and_repeats_the_last() {
        let round = |number| format!("Objective: \"@a\\n@later\\n@b\"\nRound: {number}/9");
        assert_eq!(steps(&[&round(1), &round(2), &round(3)]), ["a", "b", "b"]);
    }
}
