-- | Stores variables in nodes: heap objects that form a chain from the innermost scope outwards.
-- A closure holds only the chain, so the probes keep no variable alive in a closure or a frame.
module FunGdb.Nodes
  ( Chain (..), Node (..), Held (heldId), Recorded, emptyChain, newRecorded, nodesJson, recordedGivens, isGiven
  , note, hold, forget, flush, flushAllBut, extended, reserve, outerNode
  ) where

import Control.Monad (forM_, when)
import Data.IORef
import Data.List (partition)
import FunGdb.Calls
import FunGdb.Compat
import FunGdb.Json

data Node = Node {nodeVariable :: Id, nodeNumber :: Int}

-- | What is known at one point of a closure's code.
data Chain = Chain
  { innermost :: Maybe Node
  , slots :: VarEnv (Int, Int)  -- ^ The node and the position of each value that is stored.
  , waiting :: [Held]  -- ^ What this closure has bound and has yet to store, newest first.
  , startsCall :: Bool  -- ^ Whether the next node begins a call.
  }

-- | A value, the Core variable that it stands for, and the source variables that it is.
data Held = Held {heldId :: Id, heldValue :: CoreExpr, heldNames :: [Int]}

data Recorded = Recorded
  { nodeCount :: IORef Int
  , parents :: IORef [Int]  -- ^ Of each node, newest first.
  , contents :: IORef [(Int, Int, Int)]  -- ^ A node, a position and a source variable.
  , givens :: IORef [(Int, Int, Type)]  -- ^ A node, a position and a constraint.
  }

maxValues :: Int
maxValues = 4

emptyChain :: Chain
emptyChain = Chain Nothing emptyVarEnv [] True

newRecorded :: IO Recorded
newRecorded = Recorded <$> newIORef 0 <*> newIORef [] <*> newIORef [] <*> newIORef []

-- | Whether a variable is a class's dictionary, or the proof that two types are equal.
isGiven :: Var -> Bool
isGiven variable
  | isCoVar variable = coVarRole variable == Nominal
  | otherwise = isId variable && isPredTy (idType variable) && isPointer (idType variable)

recordedGivens :: Recorded -> IO [(Int, Int, Type)]
recordedGivens = fmap reverse . readIORef . givens

constraintOf :: Var -> Type
constraintOf variable
  | isCoVar variable, Pair left right <- coVarTypes variable = mkTyConApp eqTyCon [typeKind left, left, right]
  | otherwise = idType variable

nodesJson :: Recorded -> IO [(String, Json)]
nodesJson recorded = do
  outer <- readIORef (parents recorded)
  stored <- readIORef (contents recorded)
  pure
    [ ("nodes", List (map Number (reverse outer)))
    , ("slots", List [List (map Number [node, position, name]) | (node, position, name) <- stored]) ]

outerNode :: Chain -> CoreExpr
outerNode = maybe noNode (Var . nodeVariable) . innermost

isHeld :: Chain -> Id -> Bool
isHeld chain variable = variable `elemVarEnv` slots chain || any ((== variable) . heldId) (waiting chain)

-- | Have the next node store a value.
hold :: Id -> CoreExpr -> Chain -> Chain
hold variable value chain
  | isHeld chain variable = chain
  | otherwise = chain {waiting = Held variable value [] : waiting chain}

-- | Core can bind one variable again within its scope, as it does every @wild@.
forget :: Id -> Chain -> Chain
forget variable chain =
  chain {slots = delVarEnv (slots chain) variable, waiting = filter ((/= variable) . heldId) (waiting chain)}

-- | Record that a value which is held is that of some source variables.
note :: Recorded -> Id -> [Int] -> Chain -> CoreM Chain
note recorded variable names chain = case lookupVarEnv (slots chain) variable of
  Just (node, position) -> chain <$ noteSlot recorded node position names
  Nothing -> pure chain {waiting = map named (waiting chain)}
  where named held = if heldId held == variable then held {heldNames = names ++ heldNames held} else held

noteSlot :: Recorded -> Int -> Int -> [Int] -> CoreM ()
noteSlot recorded node position names =
  liftIO (modifyIORef' (contents recorded) ([(node, position, name) | name <- names] ++))

-- | The chain with a new node for up to so many waiting values, and those values.
extended :: Recorded -> Int -> Chain -> CoreM (Chain, Node, [CoreExpr])
extended recorded most chain = do
  let (stored, later) = splitAt most (reverse (waiting chain))
  number <- liftIO (atomicModifyIORef' (nodeCount recorded) (\next -> (next + 1, next)))
  liftIO (modifyIORef' (parents recorded) (maybe (-1) nodeNumber (innermost chain) :))
  forM_ (zip [0 ..] stored) $ \(position, held) -> do
    noteSlot recorded number position (heldNames held)
    when (isGiven (heldId held)) $ liftIO (modifyIORef' (givens recorded) ((number, position, constraintOf (heldId held)) :))
  node <- (\unique -> Node (localId unique "node" nodeType) number) <$> getUniqueM
  let known = extendVarEnvList (slots chain) [(heldId held, (number, position)) | (position, held) <- zip [0 ..] stored]
  pure (Chain (Just node) known (reverse later) False, node, if null stored then [noNode] else map heldValue stored)

-- | Store what is waiting, and begin the call if one is to begin.
flush :: Recorded -> Chain -> (Chain -> CoreM CoreExpr) -> CoreM CoreExpr
flush recorded chain continue
  | null (waiting chain) && not (startsCall chain) = continue chain
  | otherwise = bind recorded chain (\inner _ -> flush recorded inner continue)

-- | Store all but a few of the waiting values.
flushAllBut :: Recorded -> Int -> Chain -> (Chain -> CoreM CoreExpr) -> CoreM CoreExpr
flushAllBut recorded most chain continue
  | length (waiting chain) <= most = continue chain
  | otherwise = bind recorded chain (\inner _ -> flushAllBut recorded most inner continue)

bind :: Recorded -> Chain -> (Chain -> Node -> CoreM CoreExpr) -> CoreM CoreExpr
bind recorded chain continue = do
  (inner, node, values) <- extended recorded maxValues chain
  let name = "bind" ++ show (length values)
  call <- primCall name (wordLiteral (fromEnum (startsCall chain))) (outerNode chain : values) nodeType
  mkDefaultCase call (nodeVariable node) <$> continue inner node

-- | Make room for the bindings of a @let@ before they are allocated, so that each sees the others.
-- The continuation also gets the code that stores them, which must follow their allocation.
reserve :: Recorded -> [Id] -> Chain -> (Chain -> (CoreExpr -> CoreExpr) -> CoreM CoreExpr) -> CoreM CoreExpr
reserve recorded binders start continue = go (foldl (\chain binder -> hold binder noNode (forget binder chain)) start binders) id
  where
    reserved = mkVarSet binders
    go chain fills
      | null (waiting chain) = continue chain fills
      | otherwise = bind recorded chain $ \inner node -> do
          let stored = map heldId (take maxValues (reverse (waiting chain)))
              (later, earlier) = partition (`elemVarSet` reserved) stored
          fill <- filling node (length earlier) later
          go inner (fills . fill)
    filling _ _ [] = pure id
    filling node first later = do
      call <- primCall ("fill" ++ show (length later)) (wordLiteral first) (map Var (nodeVariable node : later)) nodeType
      unused <- (\unique -> localId unique "filled" nodeType) <$> getUniqueM
      pure (mkDefaultCase call unused)
