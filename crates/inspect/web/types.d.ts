// What the server sends. Its side is in ../src/ui.

type Health = "ready" | "unknown" | "pending" | "deleting" | "paused" | "missing" | "failing" | "stalled";

interface Address {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}

interface Update {
  cluster: string;
  unreachable?: string | null;
}

interface Row extends Address {
  id: string;
  health: Health;
  summary: string;
  since: string | null;
  isNested: boolean;
}

interface FleetUpdate extends Update {
  namespace: string | null;
  isComplete: boolean;
  problems: string[];
  rows: Record<string, Row | null>;
}

interface Statement {
  health: Health;
  reason: string;
  message: string;
  since: string | null;
}

interface TreeNode {
  id: string;
  address: Address;
  key: string | null;
  parent: number | null;
  children: number[];
  standing: Statement;
  marks: string[];
  contradiction: { message: string; since: string | null } | null;
  source: "cluster" | "parent" | null;
  version: string | null;
}

interface Cause extends Statement {
  blocks: boolean;
  resources: Address[];
  nodes: number[];
  step: string | null;
  advice: { text: string; command: string | null };
}

interface Contest {
  resource: Address;
  fields: string[];
  writers: string[];
}

interface Picture {
  nodes: TreeNode[];
  causes: Cause[];
  contests: Contest[];
}

interface Condition {
  type: string;
  status: string;
  reason: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

interface ClusterEvent {
  isWarning: boolean;
  reason: string;
  message: string;
  count: number;
  last: string | null;
}

interface Detail {
  generation: number | null;
  observedGeneration: number | null;
  conditions: Condition[];
  events: ClusterEvent[];
  eventsError: string | null;
  yaml: string;
}

/** One screen. It lives until its signal is aborted. */
interface View {
  element: HTMLElement;
  /** Where keys go when it opens. */
  focus(): void;
  /** The address's parameters have changed. */
  refresh(): void;
  /** Returns whether the key meant something. */
  press(key: string): boolean;
}
