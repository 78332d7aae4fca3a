// Stops a run that was pointed at `template/`, from where the runtime and chart are out of reach.

abort(`The template is the root of the Bosun repository. Leave out "template" and run:

    cargo generate --git <repository URL> --name <name>
or  cargo generate --path <checkout> --name <name>
`);
