// kubectl's YAML is neither 1.1 nor 1.2: `on` is a boolean and `010` is 8, but `1:30` and a date stay text.

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/;
const FALSE = /^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/;
const OCTAL = /^0[0-7]+$/;
const NUMBER = /^(0x[\da-f]+|0o[0-7]+|0b[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i;
const MAY_BE_TYPED = /^([-+.\d]|[~nNyYoOtTfF].{0,4}$|$)/;

/** The value that kubectl gives a scalar without quotes. */
export function plainValue(text: string): unknown {
  if (!MAY_BE_TYPED.test(text)) return text;
  if (NULL.test(text)) return null;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  return /^[-+.\d]/.test(text) ? (numberOf(text.replaceAll('_', '')) ?? text) : text;
}

function numberOf(text: string): number | undefined {
  const digits = text.replace(/^[-+]/, '');
  if (!NUMBER.test(digits)) return undefined;
  const magnitude = OCTAL.test(digits) ? parseInt(digits, 8) : Number(digits);
  return text.startsWith('-') ? -magnitude : magnitude;
}
