/**
 * `pi-swarm completion`: shell completion. The scripts contain no command names. On each Tab they pass the current
 * command line to this command, which computes the candidates from the command definitions.
 */
import { Argument, Command } from "commander";
import { toSingleLine } from "../../system/text.ts";
import { TodoStore } from "../../todos/store.ts";
import { formatTodoId, isClosed } from "../../todos/todo.ts";
import { type CommandModule, type CommandTable, registerCommands } from "../command-loader.ts";

type CompletionCandidate = readonly [value: string, description: string];

/** Each script falls back to file name completion if there are no candidates. */
const COMPLETION_SCRIPTS = {
  bash: `_pi_swarm() {
  local candidate description
  COMPREPLY=()
  while read -r candidate description; do
    COMPREPLY+=("$candidate")
  done <<<"$(pi-swarm completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)"
  [[ -n $COMPREPLY ]] || COMPREPLY=()
}
complete -o default -F _pi_swarm pi-swarm`,
  zsh: `_pi-swarm() {
  local -a candidates=(\${(f)"$(pi-swarm completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  candidates=("\${(@)candidates/$'\\t'/:}")
  if (($#candidates)); then _describe pi-swarm candidates; else _files; fi
}
compdef _pi-swarm pi-swarm`,
  fish: `function __pi_swarm
  set -l preceding_args (commandline -opc)
  set -l word (commandline -ct)
  set -l candidates (pi-swarm completion fish -- $preceding_args[2..] "$word" 2>/dev/null)
  string join \\n -- $candidates
  set -q candidates[1]; or __fish_complete_path "$word"
end
complete -c pi-swarm -f -a '(__pi_swarm)'`,
} as const;

/** Matches the name of an argument or option value that accepts todo ids. It does not match `provider/id`. */
const TODO_ARGUMENT_PATTERN = /(?<![\w/])(todo|id|epic)s?\b/i;

export function createCompletionCommand(commands: CommandTable): CommandModule {
  const defineCommand = (command: Command): void => {
    command
      .addArgument(
        new Argument("<shell>", "the shell to print the script for").choices(Object.keys(COMPLETION_SCRIPTS)),
      )
      // The completion script passes the command line after `--`.
      .allowExcessArguments()
      .action(async (shell: keyof typeof COMPLETION_SCRIPTS) => {
        const args = command.args.slice(1);
        if (args.length === 0) return console.log(COMPLETION_SCRIPTS[shell]);
        const program = new Command().version("");
        await registerCommands(program, commands, args.slice(0, 1));
        const prefix = args.pop() ?? "";
        const matches = getCompletionCandidates(program, args, prefix).filter(([arg]) => arg.startsWith(prefix));
        process.stdout.write(
          matches.map(([arg, description]) => `${arg}\t${toSingleLine(description, 80)}\n`).join(""),
        );
      });
  };
  return { defineCommand };
}

/** Returns the candidates for the argument that starts with `prefix`. `precedingArgs` follow the command name. */
function getCompletionCandidates(
  command: Command,
  precedingArgs: readonly string[],
  prefix: string,
): CompletionCandidate[] {
  const subcommand = command.commands.find((candidate) => candidate.name() === precedingArgs[0]);
  if (subcommand) return getCompletionCandidates(subcommand, precedingArgs.slice(1), prefix);
  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const findOptionWithValue = (arg: string | undefined): (typeof options)[number] | undefined =>
    options.find(({ long, short, required, optional }) => arg && [long, short].includes(arg) && (required || optional));

  if (prefix.startsWith("-")) return options.flatMap(({ long, description }) => (long ? [[long, description]] : []));
  const option = findOptionWithValue(precedingArgs.at(-1));
  if (option) return getValueCandidates(option.flags.replace(/^[^<[]*/, ""), option.argChoices, prefix);

  const position = precedingArgs.filter(
    (arg, index) => !arg.startsWith("-") && !findOptionWithValue(precedingArgs[index - 1]),
  ).length;
  const lastArgument = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[position] ?? (lastArgument?.variadic ? lastArgument : undefined);
  const subcommands = position === 0 ? help.visibleCommands(command) : [];
  return [
    ...subcommands.map((subcommand): CompletionCandidate => [subcommand.name(), subcommand.description()]),
    ...(argument
      ? getValueCandidates(
          `${argument.name()} ${argument.description.match(/TODO-/) ?? ""}`,
          argument.argChoices,
          prefix,
        )
      : []),
  ];
}

function getValueCandidates(
  name: string,
  choices: readonly string[] | undefined,
  prefix: string,
): CompletionCandidate[] {
  if (choices) return choices.map((choice) => [choice, ""]);
  if (!TODO_ARGUMENT_PATTERN.test(name)) return [];
  const isBareId = /^[0-9a-f]+$/.test(prefix);
  const { all } = TodoStore.open(process.cwd()).load().graph;
  // Ids come from file names, and the shell inserts a candidate unescaped, so special characters are excluded.
  return all
    .filter(({ id }) => /^\w+$/.test(id))
    .map((todo) => [
      isBareId ? todo.id : formatTodoId(todo.id),
      isClosed(todo) ? `(closed) ${todo.title}` : todo.title,
    ]);
}
