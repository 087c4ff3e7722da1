// Finds names in a line of Haskell. VS Code's own idea of a word ends at a prime or a dot.

export interface Name {
  text: string;
  start: number;
  end: number;
}

const REST = String.raw`[\p{L}\p{N}_']*`;
const TOKEN = new RegExp(
  [
    String.raw`--+(?![!#$%&*+./<=>?@\\^|~:]).*|\{-.*?(?:-\}|$)`,
    String.raw`"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.[^']*)'`,
    String.raw`\p{N}${REST}`,
    String.raw`(?<name>(?:\p{Lu}${REST}\.)*[\p{L}_]${REST}#*)`,
  ].join("|"),
  "gu",
);

/** Returns the names outside comments and literals, each with its qualifier. */
export function namesIn(line: string): Name[] {
  return [...line.matchAll(TOKEN)]
    .filter((token) => token.groups?.name)
    .map(({ 0: text, index }) => ({ text, start: index, end: index + text.length }));
}

/** Returns whether a name follows a dot that may select a record's field. */
export function mayBeField(line: string, name: Name): boolean {
  return /[^\s.]\.$/.test(line.slice(0, name.start));
}

/**
 * Returns whether a line may bind a name anew, so that it is not the variable which is in scope
 * where the line starts. That is so before an arrow, and in a `let` or `where`.
 */
export function mayRebind(line: string, text: string): boolean {
  return namesIn(line).some((name) => {
    const [before, after] = [line.slice(0, name.start), line.slice(name.end)];
    if (name.text !== text) {
      return false;
    }
    const isDefined = /\b(?:let|where)\b/.test(before) && /(?<![=<>/])=(?![=<>])/.test(after);
    return isDefined || /<-|←/.test(after) || (/\\|\bof\b/.test(before) && /->|→/.test(after));
  });
}
