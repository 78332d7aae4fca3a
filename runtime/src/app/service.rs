//! What `main` calls.

use std::fmt;
use std::process::ExitCode;

use bosun_config::{Declared, Environment, ListenerSpec, PoolSpec, SettingsProvider};
use bosun_context::error::Result;
use bosun_telemetry::Layers;
use serde::de::DeserializeOwned;
use tracing_subscriber::{Layer, Registry};

use super::cli::{self, Command};
use super::mistakes::{Mistakes, set_up_failed};
use super::{App, CommandContext, Identity, commands};

/// Describes the calling crate as a [`Service`], with the name and version of its `Cargo.toml`.
#[macro_export]
macro_rules! service {
    () => {
        $crate::Service::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    };
}

/// A service before it runs: its name, and what must be known of it without running its set-up.
///
/// Start with [`service!`](crate::service!) and end with [`run`](Self::run).
#[must_use = "a service does nothing until `run` is called"]
pub struct Service {
    pub(crate) identity: Identity,
    commands: Vec<Custom>,
}

struct Custom {
    name: &'static str,
    about: &'static str,
    run: Box<CommandFn>,
}

type CommandFn = dyn FnOnce(&Identity, &Environment, Vec<String>) -> ExitCode + Send;

impl Service {
    /// A service with this name and version, which appear in its logs, metrics and traces.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        let declared = Declared::default();
        Self {
            identity: Identity {
                name,
                version,
                declared,
                layers: Layers::default(),
            },
            commands: Vec::new(),
        }
    }

    /// Declares a named pool, which the set-up then gets from [`App::pool`].
    ///
    /// It is a bulkhead: when its work backs up, other pools and the reactors carry on.
    pub fn pool(mut self, pool: PoolSpec) -> Self {
        self.identity.declared.pools.push(pool);
        self
    }

    /// Declares a named listener, which the set-up then serves with [`App::listen`].
    pub fn listener(mut self, listener: ListenerSpec) -> Self {
        self.identity.declared.listeners.push(listener);
        self
    }

    /// Lets a conventional variable, such as `DATABASE_URL`, set a field of the typed settings.
    pub fn alias(mut self, field: &str, variable: &str) -> Self {
        let aliases = &mut self.identity.declared.aliases;
        aliases.push((field.to_owned(), variable.to_owned()));
        self
    }

    /// Adds a [figment](https://docs.rs/figment) provider as a source of settings: a YAML file, say,
    /// or this service's defaults for Bosun's own.
    ///
    /// Its keys are those of the settings file. It wins over earlier providers, and loses to that
    /// file and to the environment. It is read again on each reload.
    ///
    /// ```
    /// use figment::providers::Serialized;
    ///
    /// let service = bosun::service!().settings(Serialized::default("max_body", "32MiB"));
    /// ```
    pub fn settings(mut self, provider: impl figment::Provider + Send + Sync + 'static) -> Self {
        let providers = &mut self.identity.declared.providers;
        providers.push(SettingsProvider::new(provider));
        self
    }

    /// Adds a layer, such as Sentry's, to the `tracing` subscriber that Bosun installs.
    ///
    /// The log's filter does not apply to it. It gets level `INFO` and above, unless it has a filter
    /// of its own. A process has one subscriber, so in tests the first service's layers are used.
    ///
    /// ```
    /// use tracing_subscriber::{Layer, filter::LevelFilter, fmt};
    ///
    /// let errors = fmt::layer().with_writer(std::io::stderr).with_filter(LevelFilter::ERROR);
    /// let service = bosun::service!().tracing_layer(errors);
    /// ```
    pub fn tracing_layer(self, layer: impl Layer<Registry> + Send + Sync) -> Self {
        self.identity.layers.add(layer);
        self
    }

    /// Adds a subcommand, such as `migrate` or the work of a cron job.
    ///
    /// It gets the typed settings and its arguments, and has logs, a request id, a trace and a
    /// runtime but no open port. Telemetry is flushed when it ends. An error, a panic or SIGTERM is
    /// logged and exits with 1.
    pub fn command<S, F>(self, name: &'static str, about: &'static str, command: F) -> Self
    where
        S: DeserializeOwned + Send + 'static,
        F: AsyncFnOnce(S, Vec<String>) -> Result<()> + Send + 'static,
    {
        let command =
            async |settings, context: CommandContext| command(settings, context.args).await;
        self.command_with(name, about, command)
    }

    /// Adds a [subcommand](Self::command) that also gets the pools.
    ///
    /// ```
    /// async fn report((): (), command: bosun::CommandContext) -> bosun::Result<()> {
    ///     let pages = command.business().run(|| 12).await?;
    ///     tracing::info!(pages, "report written");
    ///     Ok(())
    /// }
    ///
    /// let service = bosun::service!().command_with("report", "Write the report", report);
    /// ```
    pub fn command_with<S, F>(mut self, name: &'static str, about: &'static str, command: F) -> Self
    where
        S: DeserializeOwned + Send + 'static,
        F: AsyncFnOnce(S, CommandContext) -> Result<()> + Send + 'static,
    {
        let run = Box::new(move |identity: &_, environment: &_, args| {
            commands::custom(identity, environment, name, args, command)
        });
        self.commands.push(Custom { name, about, run });
        self
    }

    /// Does what the command line says. With no command, that is to run `setup` and then serve
    /// until SIGTERM or Ctrl-C.
    ///
    /// `setup` gets the service's own settings, read from `APP_*` variables and the `[app]` table.
    /// Take `()` if there are none. The exit code is 0 after a drain, 2 for a bad setting or
    /// argument, and 1 for any other failure, such as a mistake in the declarations or the set-up.
    pub fn run<S, F>(self, setup: F) -> ExitCode
    where
        S: DeserializeOwned + Send + 'static,
        F: AsyncFnOnce(&mut App, S) -> Result<()> + Send + 'static,
    {
        if let Err(mistakes) = self.check() {
            return commands::fail(mistakes);
        }
        let (identity, environment) = (&self.identity, &Environment::from_process());
        let custom = Vec::from_iter(self.commands.iter().map(|c| (c.name, c.about)));
        match cli::parse(identity.name, identity.version, &custom) {
            Command::Serve => commands::serve(identity, environment, setup),
            Command::Plan { json } => commands::plan(identity, environment, json),
            Command::Config => commands::config::<S>(identity, environment),
            Command::Probe { url } => commands::probe(&url),
            Command::Custom { name, args } => {
                let command = self.commands.into_iter().find(|c| c.name == name);
                let command = command.expect("the parser knows only these commands");
                (command.run)(identity, environment, args)
            }
        }
    }

    /// Fails, as a set-up does, on the mistakes in what was declared.
    pub(crate) fn check(&self) -> Result<()> {
        let mut mistakes = Mistakes::default();
        for mistake in self.identity.declared.mistakes() {
            mistakes.add(mistake);
        }
        let mut taken = cli::built_in_commands();
        for &Custom { name, .. } in &self.commands {
            if !taken.insert(name.to_owned()) {
                mistakes.add(format!(
                    "there is already a command called `{name}`; give `.command(..)` another name"
                ));
            }
        }
        mistakes.check(Ok(())).map_err(set_up_failed)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.identity).finish()
    }
}
