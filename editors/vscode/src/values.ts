// Says what to evaluate for a hover, and which variables to show beside the source.

import * as vscode from "vscode";
import { mayBeField, mayRebind, namesIn } from "./names";

const LONGEST_VALUE = 60;

interface Scope {
  name: string;
  variablesReference: number;
}

interface Variable {
  name: string;
  value: string;
}

export class Hovers implements vscode.EvaluatableExpressionProvider {
  provideEvaluatableExpression(document: vscode.TextDocument, { line, character }: vscode.Position) {
    const { text } = document.lineAt(line);
    const name = namesIn(text).find(({ start, end }) => start <= character && character <= end);
    if (!name || mayBeField(text, name)) {
      return undefined;
    }
    return new vscode.EvaluatableExpression(new vscode.Range(line, name.start, line, name.end));
  }
}

/**
 * Shows the frame's variables that its line uses. The compiler's record says what is in scope
 * there, and on any other line the same name could be another variable.
 */
export class InlineValues implements vscode.InlineValuesProvider {
  async provideInlineValues(
    document: vscode.TextDocument,
    _visible: vscode.Range,
    { frameId, stoppedLocation }: vscode.InlineValueContext,
  ): Promise<vscode.InlineValue[]> {
    const session = vscode.debug.activeDebugSession;
    if (session?.type !== "fun-gdb" || document.isDirty) {
      return [];
    }
    const { text, range } = document.lineAt(stoppedLocation.start.line);
    const used = namesIn(text).filter((name) => !mayBeField(text, name) && !mayRebind(text, name.text));
    const variables = await variablesOf(session, frameId);
    return [...new Set(used.map((name) => name.text))].flatMap((name) => {
      // gdb lists a second variable of one name as `x #2`.
      const [variable, other] = variables.filter((listed) => listed.name.split(" #")[0] === name);
      if (!variable || other) {
        return [];
      }
      return [new vscode.InlineValueText(range, `${name} = ${shortened(variable.value)}`)];
    });
  }
}

/** VS Code's own lookup would search the registers and the globals too. */
async function variablesOf(session: vscode.DebugSession, frameId: number): Promise<Variable[]> {
  const { scopes } = (await session.customRequest("scopes", { frameId })) as { scopes: Scope[] };
  const variables: Variable[] = [];
  for (const { name, variablesReference } of scopes) {
    if (name === "Arguments" || name === "Locals") {
      const answer = (await session.customRequest("variables", { variablesReference })) as { variables: Variable[] };
      variables.push(...answer.variables);
    }
  }
  return variables;
}

function shortened(value: string): string {
  return value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value;
}
